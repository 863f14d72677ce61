"""Results as sweeps: a test's parameters down the side, and its implementations, in each run, across."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import units
from ..records import Result, Run
from . import case_labels, lines
from .case_labels import Labelled

DOUBTS = ("non-finite", "result-changed", "wrong-result", "recompiled", "beyond-peak")


class Name(NamedTuple):
    """A result's id, taken apart."""

    test: str
    case: str
    implementation: str
    backward: bool = False


class Column(NamedTuple):
    run: str
    implementation: str


@dataclass
class Sweep:
    title: str
    reference: str | None = None
    columns: list[Column] = field(default_factory=list)
    cells: dict[str, dict[Column, Result]] = field(default_factory=dict)
    """By case."""

    def add(self, label: str, name: Name, result: Result) -> None:
        self.cells.setdefault(name.case, {})[Column(label, name.implementation)] = result
        listed = result.contest.implementations if result.contest else (name.implementation,)
        self.columns = list(dict.fromkeys([*self.columns, *(Column(label, each) for each in listed)]))
        if result.contest and not self.reference:
            self.reference = result.contest.reference

    def parameters(self) -> dict[str, dict[str, Labelled]]:
        """By case, in order."""
        found = case_labels.of({case: next(iter(row.values())).params for case, row in self.cells.items()})
        return dict(sorted(found.items(), key=lambda pair: [_order(each.value) for each in pair[1].values()]))


def _order(value: object) -> tuple[bool, float, object]:
    """Numbers come first."""
    if isinstance(value, (int, float)):
        return False, value, str(value)
    return True, 0, units.in_order(str(value))


def name_of(result: Result) -> Name:
    if (contest := result.contest) is None:
        return _taken_apart(result.id)
    own = ".".join(filter(None, (contest.name, contest.implementation, "backward" if contest.backward else "")))
    file, _, rest = result.id.removesuffix(f"::{own}").partition("::")
    function, _, case = rest.partition("[")
    test = "::".join(filter(None, (file, function, contest.name)))
    return Name(test, case.rpartition("]")[0], contest.implementation, contest.backward)


def _taken_apart(key: str) -> Name:
    """A named measurement takes the place of an implementation."""
    start = key.find("[", key.find("::"))  # A folder's name may hold a bracket too.
    if start > 0:
        case, _, measurement = key[start + 1 :].rpartition("]")
        return Name(key[:start], case, measurement.removeprefix("::"))
    outer, _, last = key.rpartition("::")
    is_named = "::" in outer and not last.startswith("test")
    return Name(outer, "", last) if is_named else Name(key, "", "")


def sweeps(runs: Mapping[str, Run]) -> list[Sweep]:
    """``runs`` are by label."""
    named = [(label, name_of(result), result) for label, run in runs.items() for result in run.results]
    titles = lines.short_names(dict.fromkeys(name.test for _, name, _ in named))
    found: dict[tuple[str, bool, bool], Sweep] = {}
    for label, name, result in named:
        title = f"{titles[name.test]}, backward" if name.backward else titles[name.test]
        sweep = found.setdefault((name.test, name.backward, result.contest is not None), Sweep(title))
        sweep.add(label, name, result)
    return [found[key] for key in sorted(found, key=lambda key: (units.in_order(key[0]), key[1:]))]


def labelled(runs: Sequence[Run]) -> dict[str, Run]:
    """By whatever tells them apart."""
    devices = [run.device.name or run.device.key for run in runs]
    commits = [(run.commit or "no commit")[:7] for run in runs]
    telling = [kind for kind in (devices, commits) if len(set(kind)) > 1]
    labels = [" ".join(kind[number] for kind in telling) for number in range(len(runs))]
    if len(set(labels)) < len(runs):
        labels = [f"{label} run {number}".strip() for number, label in enumerate(labels, 1)]
    return dict(zip(labels, runs, strict=True))


def heading(column: Column) -> str:
    return lines.printable(", ".join(filter(None, (column.implementation, column.run)))) or "time"


def caption(sweep: Sweep) -> str:
    return sweep.title + (f": speedups against {lines.printable(sweep.reference)}" if sweep.reference else "")


def table(sweep: Sweep) -> list[list[str]]:
    """The headings, a row for each case, and one of geometric means if there are speedups."""
    parameters = sweep.parameters()
    names = list(next(iter(parameters.values()))) or [""]
    rows = [[*map(lines.printable, names), *map(heading, sweep.columns)]]
    for case, params in parameters.items():
        values = [each.text for each in params.values()] or [""]
        rows.append([*values, *(_cell(sweep.cells[case], column) for column in sweep.columns)])
    means = [_mean(sweep, column) for column in sweep.columns]
    if any(means) and len(parameters) > 1:
        rows.append(["geometric mean", *[""] * (len(names) - 1), *means])
    return rows


def _speedup(row: Mapping[Column, Result], column: Column) -> float | None:
    result = row.get(column)
    if result is None or result.unreliable:
        return None
    if result.contest:
        reference = row.get(Column(column.run, result.contest.reference))
        if reference and (reference is result or reference.unreliable):
            return None
    return result.speedup


def _cell(row: Mapping[Column, Result], column: Column) -> str:
    if (result := row.get(column)) is None:
        return "absent"
    text = units.seconds(result.median_s) if result.median_s else "not timed"
    if doubts := [note.code for note in result.notes if note.spoils or note.code in DOUBTS]:
        text = f"({doubts[0]})  {text}"
    speedup = _speedup(row, column)
    return f"{text}  {speedup:.2f}x" if speedup else text


def _mean(sweep: Sweep, column: Column) -> str:
    speedups = [found for row in sweep.cells.values() if (found := _speedup(row, column))]
    if not speedups:
        return ""
    mean = f"{statistics.geometric_mean(speedups):.2f}x"
    return mean if len(speedups) == len(sweep.cells) else f"({len(speedups)} of {len(sweep.cells)})  {mean}"


def as_text(sweep: Sweep) -> Iterator[str]:
    rows = table(sweep)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield caption(sweep)
    for row in rows:
        yield "    ".join(map(str.rjust, row, widths)).rstrip()
