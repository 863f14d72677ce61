"""The terminal summary: a row for every benchmark, judged or not, with what needs attention first."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from .. import units
from ..gate import proposal
from ..gate.entries import Change
from ..records import EXCUSED, JUDGED, Result, Run
from ..values import VERDICTS
from . import lines, sweeps
from .hints import UNGATED, Hints, is_acceptable

_COLOURS = {"slower": "red", "faster": "green", "unchanged": None, "added": "green", "kept": None}
_ACTIONS = ("skipped", "removed", "replaced", "added", "kept")
_LABELS = ("slower", *EXCUSED, *VERDICTS[1:])
MAX_NAME_COLUMN = 60
MAX_NAMED = 3


class Line(NamedTuple):
    text: str
    colour: str | None = None


class Row(NamedTuple):
    label: str
    name: str
    times: str
    rest: str
    cause: Sequence[str] = ()
    warnings: Sequence[str] = ()


class Summary(NamedTuple):
    run: Run
    baselines: str
    changes: Sequence[Change] | None = None
    """Given after an update, whose rows show what happened to each entry."""
    problems: Sequence[str] = ()
    hints: Hints | None = None
    warnings: Sequence[str] = ()
    remarks: Sequence[str] = ()


def terminal(summary: Summary) -> Iterator[Line]:
    run, baselines, changes, problems, hints, warnings, remarks = summary
    names = names_of(run)
    yield Line(f"gpuperf: {heading(run, baselines)}")
    yield from _table(rows(run, changes, names))
    yield from _sweep_tables(run)
    yield from (Line(text) for text in notes(run, names))
    yield from (Line(f"warning: {lines.printable(text)}", "yellow") for text in warnings)
    if changes is None and hints and hints.in_review:
        if wanted := proposal.propose(run):
            yield Line("intended? " + hints.allow(wanted))
    elif changes is None and hints:
        slower = (each for each in run.results if label(each) == "slower" and is_acceptable(each))
        if acceptable := [names[each.id] for each in slower]:
            yield Line(hints.accept(acceptable))
        good = {each.good_commit for each in run.results if label(each) == "slower"}
        if hints.run_file and good - {None, run.commit} and run.on_main and not run.dirty:
            yield Line(hints.bisect(hints.run_file))
        if any(result.verdict in UNGATED and result.reason not in EXCUSED for result in run.results):
            yield Line(f"to gate new and incomparable benchmarks, {hints.record()}")
    yield from map(Line, remarks)
    yield Line(outcome(run, changes), "bold")
    yield from (Line(f"ERROR: gpuperf: {problem}", "red") for problem in problems)


def _sweep_tables(run: Run) -> Iterator[Line]:
    found = contests(run)
    for sweep in found:
        yield from map(Line, ("", *sweeps.as_text(sweep)))
    if found:
        yield Line("")


def contests(run: Run) -> list[sweeps.Sweep]:
    return sweeps.sweeps({"": replace(run, results=tuple(each for each in run.results if each.contest))})


def failure(results: Sequence[Result], fail_on: Collection[str], nodeid: str, hints: Hints | None) -> str:
    """A failing test's message. The first line carries the numbers, because CI annotations show only that."""
    said = []
    for result in results:
        name = lines.printable(result.id.removeprefix(nodeid).removeprefix("::"))
        why = ", ".join(dict.fromkeys((*(note.code for note in result.notes if note.code in fail_on), result.verdict)))
        figures = "  ".join(filter(None, (lines.times(result), lines.findings(result))))
        said.append(f"{f'{name} ' if name else ''}{why}: {figures}")
        more = [
            *lines.explanation(result),
            *(f"note: {n.text}" for n in result.notes if not n.spoils),
            hints and hints.about(result),
        ]
        said += [f"  {lines.printable(text)}" for text in more if text]
    return "gpuperf: " + "\n".join(said)


def brief(run: Run, what: str, changes: Sequence[Change]) -> list[str]:
    """What a command did to the baselines, without the entries that it merely kept."""
    notable = [change for change in changes if change.action != "kept" or change.why]
    table = _table(list(_change_rows(run, notable, names_of(run))))
    return [f"{run.device.key}: {what}", *(line.text for line in table), _recorded(run, changes)]


def of_counts(run: Run, changes: Sequence[Change], file: str = "") -> list[str]:
    """What storing a timed run has done to the counts. Only those that it had to leave are listed."""
    done = Counter[str](change.action for change in changes)
    actions = ", ".join(f"{done[action]} {action}" for action in _ACTIONS if done[action])
    reliable = {each.id for each in run.results if not each.unreliable}
    held = [each for each in changes if each.action == "skipped" and each.work_ratio and each.id in reliable]
    table = _table(list(_change_rows(run, held, names_of(run))))
    return [f"counts{f' in {file}' if file else ''}: {actions}", *(line.text for line in table)]


def names_of(run: Run) -> dict[str, str]:
    return lines.short_names(run.ids)


def label(result: Result) -> str:
    return result.reason if result.verdict == "slower" and result.reason in EXCUSED else result.verdict


def heading(run: Run, baselines: str) -> str:
    modes = dict.fromkeys(map(_mode, run.results))
    return ", ".join(filter(None, (run.device.name or run.device.key, " / ".join(modes)))) + f"; {baselines}"


def _mode(result: Result) -> str:
    if result.median_s is None:
        return "nothing timed"
    return f"{result.method}, {result.l2} L2" if result.l2 else result.method


def outcome(run: Run, changes: Sequence[Change] | None) -> str:
    return tally(run) if changes is None else _recorded(run, changes)


def rows(run: Run, changes: Sequence[Change] | None, names: Mapping[str, str]) -> list[Row]:
    gone = sorted(run.gone, key=lambda each: units.in_order(each.id))
    missing = [
        Row(
            kind,
            names[each.id],
            f"was {units.seconds(each.baseline_s)}" if each.baseline_s else "",
            lines.printable(each.why),
        )
        for kind, absent in (("not measured", run.unmeasured), ("gone", gone))
        for each in absent
    ]
    judged = run if changes is None else replace(run, results=tuple(each for each in run.results if each.min_speedup))
    return [
        *_change_rows(run, changes or (), names),
        *_verdict_rows(judged, names),
        *_noisy_row(judged, names),
        *missing,
    ]


def _is_mere_noise(result: Result) -> bool:
    return result.verdict == "inconclusive" and result.reason in ("noisy", "below-resolution") and result.changed == ()


def _noisy_row(run: Run, names: Mapping[str, str]) -> Iterator[Row]:
    """One for all that read outside the tolerance, within noise, when nothing has changed."""
    if noisy := sorted((names[each.id] for each in run.results if _is_mere_noise(each)), key=units.in_order):
        why = f"nothing that was read has changed, and noise could explain the times of {units.some(noisy, MAX_NAMED)}"
        yield Row("inconclusive", f"{len(noisy)} noisy", "", why)


def _table(table: Sequence[Row]) -> Iterator[Line]:
    widths = [min(max((len(row[column]) for row in table), default=0), MAX_NAME_COLUMN) for column in range(3)]
    for kind, name, times, rest, cause, _ in table:
        colour = _COLOURS.get(kind, "yellow")
        shown = kind.upper() if colour else kind
        cells = (shown.ljust(widths[0]), name.ljust(widths[1]), times.rjust(widths[2]), rest)
        yield Line("  ".join(filter(None, cells)).rstrip(), colour)
        yield from (Line(" " * (widths[0] + 2) + text) for text in cause)


def _verdict_rows(run: Run, names: Mapping[str, str]) -> Iterator[Row]:
    shown = (each for each in run.results if not _is_mere_noise(each))
    for result in sorted(shown, key=lambda result: (_LABELS.index(label(result)), units.in_order(result.id))):
        figures = "" if result.lines and result.median_s is None else lines.figures(result, result.new_s)
        rest = "; ".join(filter(None, (lines.findings(result), figures)))
        yield Row(
            label(result), names[result.id], lines.times(result), rest, lines.explanation(result), _warnings(result)
        )


def _change_rows(run: Run, changes: Sequence[Change], names: Mapping[str, str]) -> Iterator[Row]:
    results = {result.id: result for result in run.results}
    for change in sorted(changes, key=lambda change: (_ACTIONS.index(change.action), units.in_order(change.id))):
        times = units.seconds(change.new_s) if change.new_s else ""
        parts = [lines.printable(change.why)]
        if (result := results.get(change.id)) is None:
            yield Row(change.action, names.get(change.id, lines.printable(change.id)), times, parts[0])
            continue
        if change.work_ratio:
            parts.insert(0, f"work {units.change(change.work_ratio)}")
        if change.old_s and change.new_s:
            times = f"{units.seconds(change.old_s)} -> {times}"
            parts.insert(0, units.change(change.new_s / change.old_s))
        parts += [each.detail for each in result.findings if each.kind == "budget" and each.verdict == "slower"]
        parts.append(lines.figures(result, change.new_s))
        rest = "; ".join(filter(None, parts))
        is_first_pass = units.seconds(change.new_s or 0) == units.seconds(result.median_s or 0)
        ranks = lines.ranks(result) if is_first_pass else ""  # Only the first pass has their times.
        yield Row(change.action, names[change.id], times, rest, list(filter(None, [ranks])), _warnings(result))


def _warnings(result: Result) -> list[str]:
    texts = [note.text for note in result.notes if not note.spoils]
    if result.attempt > 1:
        texts.append("judged on a repeat of the test, which gave it more than one chance")
    return texts


def notes(run: Run, names: Mapping[str, str]) -> Iterator[str]:
    """Each distinct note once, with the benchmarks that it is about."""
    about = defaultdict(list)
    for result in run.results:
        for text in _warnings(result):
            about[text].append(names[result.id])
    for text, whom in about.items():
        subject = ", ".join(whom) if len(whom) <= 3 else f"{whom[0]} and {len(whom) - 1} more"
        yield f"note ({subject}): {lines.printable(text)}"


def tally(run: Run) -> str:
    counts = Counter[str](map(label, run.results))
    counts["not measured"], counts["gone"] = len(run.unmeasured), len(run.gone)
    total = counts.total()
    if not total:
        return "0 of 0 judged: no selected test uses the gpuperf or benchmark fixture"

    def listed(kinds: Sequence[str]) -> str:
        return ", ".join(f"{counts[kind]} {kind}" for kind in kinds if counts[kind])

    judged, rest = ("slower", *EXCUSED, *JUDGED[1:]), ("inconclusive", "incomparable", "new", "not measured", "gone")
    different = sum(any(note.code == "wrong-result" for note in each.notes) for each in run.results)
    parts = (listed(judged), listed(rest), f"{different} with a different result" if different else "")
    return f"{sum(counts[kind] for kind in judged)} of {total} judged: " + "; ".join(filter(None, parts))


def _recorded(run: Run, changes: Sequence[Change]) -> str:
    counts = Counter[str](change.action for change in changes)
    parts = [
        f"{counts[action]} {action}"
        for action in ("added", "replaced", "kept", "removed", "skipped")
        if action in counts
    ]
    versus = sum(each.min_speedup is not None for each in run.results)
    parts += [f"{versus} held to versus, which needs no baseline"] if versus else []
    parts += [f"{len(run.unmeasured)} not measured"] if run.unmeasured else []
    recorded = len(changes) - counts["skipped"]
    return f"{recorded} of {len(changes) + len(run.unmeasured)} recorded: {', '.join(parts) or 'it has no results'}"
