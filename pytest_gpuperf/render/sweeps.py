"""Results as sweeps: a test's parameters down the side, and its implementations, in each run, across."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .. import units
from ..records import Result, Run
from . import lines

DOUBTS = ("non-finite", "result-changed", "wrong-result", "recompiled", "beyond-peak")


class Name(NamedTuple):
    """A result's id, taken apart."""

    test: str
    case: str
    implementation: str
    backward: bool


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

    def parameters(self) -> dict[str, dict[str, object]]:
        """By case, in order. Only those that vary; or the case's id, where they do not tell the cases apart."""
        given = {case: next(iter(row.values())).params for case, row in self.cells.items()}
        names = dict.fromkeys(name for params in given.values() for name in params)
        varying = [name for name in names if len({repr(each.get(name)) for each in given.values()}) > 1] or list(names)
        found: dict[str, dict[str, object]] = {
            case: {name: params.get(name) for name in varying} for case, params in given.items()
        }
        if len(set(map(repr, found.values()))) < len(found):
            found = {case: {"case": case} for case in found}
        return dict(sorted(found.items(), key=lambda pair: [order(value) for value in pair[1].values()]))


def order(value: object) -> tuple[bool, float, object]:
    is_number = isinstance(value, (int, float))
    return not is_number, value if isinstance(value, (int, float)) else 0, units.in_order(str(value))


def name_of(result: Result) -> Name:
    key, contest = result.id, result.contest
    if contest:
        own = ".".join(filter(None, (contest.name, contest.implementation, "backward" * contest.backward)))
        key, measurement = key.removesuffix(f"::{own}"), contest.implementation
    head, bracket, tail = key.partition("::")[2].partition("[")
    case, _, rest = tail.rpartition("]")
    if not contest:
        test, _, measurement = (
            head.rpartition("::")
            if not bracket and "::test" not in f"::{head.rpartition('::')[2]}"
            else (head, "", rest[2:])
        )
        head, measurement = (test, measurement) if test else (head, "")
    test = "::".join(filter(None, (key.partition("::")[0], head, contest.name if contest else None)))
    return Name(test, case, measurement, bool(contest and contest.backward))


def sweeps(runs: Mapping[str, Run]) -> list[Sweep]:
    """``runs`` are by label."""
    groups = defaultdict(list)
    for label, run in runs.items():
        for result in run.results:
            name = name_of(result)
            groups[name.test, name.backward, result.contest is not None].append((label, name, result))
    titles, found = lines.short_names(test for test, _, _ in groups), []
    for (test, backward, _), members in sorted(
        groups.items(), key=lambda pair: (units.in_order(pair[0][0]), pair[0][1:])
    ):
        found.append(sweep := Sweep(titles[test] + ", backward" * backward))
        columns: dict[Column, None] = {}
        for label, name, result in members:
            listed = result.contest.implementations if result.contest else (name.implementation,)
            columns |= dict.fromkeys(Column(label, each) for each in listed)
            sweep.cells.setdefault(name.case, {})[Column(label, name.implementation)] = result
            sweep.reference = sweep.reference or (result.contest.reference if result.contest else None)
        sweep.columns = list(columns)
    return found


def labelled(runs: Sequence[Run]) -> dict[str, Run]:
    """By whatever tells them apart."""
    kinds = [[run.device.name or run.device.key for run in runs], [(run.commit or "no commit")[:7] for run in runs]]
    labels = [" ".join(parts) for parts in zip(*(kind for kind in kinds if len(set(kind)) > 1), strict=True)]
    labels = labels or [""] * len(runs)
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
        values = [lines.printable(str(value)) for value in params.values()] or [""]
        rows.append([*values, *(_cell(sweep.cells[case], column) for column in sweep.columns)])
    if any(means := [_mean(sweep, column) for column in sweep.columns]) and len(parameters) > 1:
        rows.append(["geometric mean", *[""] * (len(names) - 1), *means])
    return rows


def _speedup(result: Result | None, row: Mapping[Column, Result], run: str) -> float | None:
    if (
        result is None
        or result.unreliable
        or (result.contest and result.contest.implementation == result.contest.reference)
    ):
        return None
    base = row.get(Column(run, result.contest.reference)) if result.contest else None
    return None if base and base.unreliable else result.speedup


def _cell(row: Mapping[Column, Result], column: Column) -> str:
    if (result := row.get(column)) is None:
        return "absent"
    speedup, doubts = (
        _speedup(result, row, column.run),
        [note.code for note in result.notes if note.spoils or note.code in DOUBTS],
    )
    return "  ".join(
        [
            *(f"({code})" for code in doubts[:1]),
            units.seconds(result.median_s),
            *[f"{speedup or 0:.2f}x"] * bool(speedup),
        ]
    )


def _mean(sweep: Sweep, column: Column) -> str:
    speedups = [found for row in sweep.cells.values() if (found := _speedup(row.get(column), row, column.run))]
    part = f"({len(speedups)} of {len(sweep.cells)})  " * (len(speedups) < len(sweep.cells))
    return f"{part}{statistics.geometric_mean(speedups):.2f}x" if speedups else ""


def as_text(sweep: Sweep) -> Iterator[str]:
    rows = table(sweep)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield caption(sweep)
    yield from (
        "    ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    )
