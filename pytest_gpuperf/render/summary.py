"""The terminal summary: a row for every benchmark, judged or not, with what needs attention first."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from .. import units
from ..gate.entries import Change
from ..records import JUDGED, Result, Run
from ..values import VERDICTS
from . import lines
from .hints import UNGATED, Hints, is_acceptable

_COLOURS = {"slower": "red", "faster": "green", "unchanged": None, "added": "green", "kept": None}
_ACTIONS = ("skipped", "replaced", "added", "kept")
MAX_NAME_COLUMN = 60


class Line(NamedTuple):
    text: str
    colour: str | None = None


class Row(NamedTuple):
    label: str
    name: str
    times: str
    rest: str
    cause: str = ""


class Summary(NamedTuple):
    run: Run
    baselines: str
    changes: Sequence[Change] | None = None
    """Given after an update, whose rows show what happened to each entry."""
    problems: Sequence[str] = ()
    hints: Hints | None = None


def terminal(summary: Summary) -> Iterator[Line]:
    run, baselines, changes, problems, hints = summary
    names = names_of(run)
    yield Line(f"gpuperf: {heading(run, baselines)}")
    yield from _table(rows(run, changes, names))
    yield from (Line(text) for text in notes(run, names))
    if changes is None and hints:
        if slower := [names[each.id] for each in run.results if each.verdict == "slower" and is_acceptable(each)]:
            yield Line(hints.accept(slower))
        if any(result.verdict in UNGATED for result in run.results):
            yield Line(f"to gate new and incomparable benchmarks, {hints.record()}")
    yield Line(outcome(run, changes), "bold")
    yield from (Line(f"ERROR: gpuperf: {problem}", "red") for problem in problems)


def failure(results: Sequence[Result], nodeid: str, hints: Hints | None) -> str:
    """A failing test's message. The first line carries the numbers, because CI annotations show only that."""
    said = []
    for result in results:
        name = lines.printable(result.id.removeprefix(nodeid).removeprefix("::"))
        said.append(f"{f'{name} ' if name else ''}{result.verdict}: {lines.times(result)}  {lines.findings(result)}")
        more = [result.cause, *(f"note: {n.text}" for n in result.notes if not n.spoils), hints and hints.about(result)]
        said += [f"  {lines.printable(text)}" for text in more if text]
    return "gpuperf: " + "\n".join(said)


def brief(run: Run, what: str, changes: Sequence[Change]) -> list[str]:
    """What a command did to the baselines, without the entries that it merely kept."""
    notable = [change for change in changes if change.action != "kept" or change.why]
    table = _table(list(_change_rows(run, notable, names_of(run))))
    return [f"{run.device.key}: {what}", *(line.text for line in table), _recorded(run, changes)]


def names_of(run: Run) -> dict[str, str]:
    return lines.short_names([*(result.id for result in run.results), *(missing.id for missing in run.unmeasured)])


def heading(run: Run, baselines: str) -> str:
    modes = dict.fromkeys(result.method + (f", {result.l2} L2" if result.l2 else "") for result in run.results)
    return ", ".join(filter(None, (run.device.name or run.device.key, " / ".join(modes)))) + f"; {baselines}"


def outcome(run: Run, changes: Sequence[Change] | None) -> str:
    return tally(run) if changes is None else _recorded(run, changes)


def rows(run: Run, changes: Sequence[Change] | None, names: Mapping[str, str]) -> list[Row]:
    missing = [Row("not measured", names[each.id], "", lines.printable(each.why)) for each in run.unmeasured]
    return [*(_verdict_rows(run, names) if changes is None else _change_rows(run, changes, names)), *missing]


def _table(table: Sequence[Row]) -> Iterator[Line]:
    widths = [min(max((len(row[column]) for row in table), default=0), MAX_NAME_COLUMN) for column in range(3)]
    for label, name, times, rest, cause in table:
        colour = _COLOURS.get(label, "yellow")
        shown = label.upper() if colour else label
        yield Line(f"{shown:<{widths[0]}}  {name:<{widths[1]}}  {times:>{widths[2]}}  {rest}".rstrip(), colour)
        if cause:
            yield Line(" " * (widths[0] + 2) + cause)


def _verdict_rows(run: Run, names: Mapping[str, str]) -> Iterator[Row]:
    for result in sorted(run.results, key=lambda result: (VERDICTS.index(result.verdict), result.id)):
        rest = "; ".join(filter(None, (lines.findings(result), lines.figures(result))))
        yield Row(result.verdict, names[result.id], lines.times(result), rest, lines.printable(result.cause))


def _change_rows(run: Run, changes: Sequence[Change], names: Mapping[str, str]) -> Iterator[Row]:
    results = {result.id: result for result in run.results}
    for change in sorted(changes, key=lambda change: (_ACTIONS.index(change.action), change.id)):
        result, times, parts = results[change.id], units.seconds(change.new_s), [lines.printable(change.why)]
        if change.old_s:
            times = f"{units.seconds(change.old_s)} -> {times}"
            parts.insert(0, units.change(change.new_s / change.old_s))
        parts += [result.detail if result.reason == "over-budget" else "", lines.figures(result)]
        yield Row(change.action, names[change.id], times, "; ".join(filter(None, parts)))


def notes(run: Run, names: Mapping[str, str]) -> Iterator[str]:
    """Each distinct note once, with the benchmarks that it is about."""
    about = defaultdict(list)
    for result in run.results:
        for note in result.notes:
            if not note.spoils:
                about[note.text].append(names[result.id])
        if result.attempt > 1:
            about["judged on a repeat of the test, which gave it more than one chance"].append(names[result.id])
    for text, whom in about.items():
        subject = ", ".join(whom) if len(whom) <= 3 else f"{whom[0]} and {len(whom) - 1} more"
        yield f"note ({subject}): {lines.printable(text)}"


def tally(run: Run) -> str:
    counts = Counter[str](result.verdict for result in run.results)
    counts["not measured"] = len(run.unmeasured)
    total = len(run.results) + len(run.unmeasured)
    if not total:
        return "0 of 0 judged: no selected test uses the gpuperf or benchmark fixture"

    def listed(kinds: Sequence[str]) -> str:
        return ", ".join(f"{counts[kind]} {kind}" for kind in kinds if counts[kind])

    judged, rest = listed(JUDGED), listed(("inconclusive", "incomparable", "new", "not measured"))
    return f"{sum(counts[kind] for kind in JUDGED)} of {total} judged: " + "; ".join(filter(None, (judged, rest)))


def _recorded(run: Run, changes: Sequence[Change]) -> str:
    counts = Counter[str](change.action for change in changes)
    parts = [f"{counts[action]} {action}" for action in ("added", "replaced", "kept", "skipped") if action in counts]
    parts += [f"{len(run.unmeasured)} not measured"] if run.unmeasured else []
    recorded = len(changes) - counts["skipped"]
    return f"{recorded} of {len(changes) + len(run.unmeasured)} recorded: {', '.join(parts) or 'it has no results'}"
