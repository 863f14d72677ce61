"""How results become, or are added to, baseline entries."""

import math
from collections.abc import Callable, Iterable, MutableMapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, TypeVar

from .. import stats, units
from ..records import AnyEntry, Baseline, CountEntry, Entry, Result, Run, Workload
from . import count_entries, device_noise, differences, findings, offline, stored, weights

RUNS_KEPT = 8
DISTURBED = 1.15
Action = Literal["added", "replaced", "kept", "skipped", "removed"]
E = TypeVar("E", bound=AnyEntry)


class Change(NamedTuple):
    id: str
    action: Action
    old_s: float | None
    new_s: float | None
    why: str = ""
    work_ratio: float | None = None
    """Of counts, which have no times."""


class Move(NamedTuple):
    entry: AnyEntry | None
    action: Action
    why: str = ""
    used: tuple[str, ...] | None = None
    """The allowance files that are used up after it. By default, all that name the result."""


Policy = Callable[[AnyEntry | None, Result], Move]


def apply(entries: MutableMapping[str, AnyEntry], results: Iterable[Result], policy: Policy) -> list[Change]:
    """The one way in which results reach baselines: an update, ``accept`` and ``record`` differ only in policy."""
    changes = []
    gated = (each for each in results if each.min_speedup is None)
    # Those without an entry come first: one may be a rename, whose old name another benchmark has taken.
    for result in sorted(gated, key=lambda result: result.id in entries):
        source = result.id if result.id in entries else _old_name(entries, result)
        old = renamed(entries[source], source, result.id) if source else None
        move = policy(old, result) if recordable(result) else Move(None, "skipped", result.detail)
        if move.entry:
            # A file that is no longer there is forgotten, so that a change which is reverted and made again is allowed.
            used = (each.file for each in result.allowances) if move.used is None else move.used
            workload = _as_shown_now(move.entry.workload, result.workload)
            entries[result.id] = replace(move.entry, workload=workload, used=tuple(dict.fromkeys(used)))
            if source and source != result.id:
                del entries[source]
                move = move._replace(why="; ".join(filter(None, (f"was {source}", move.why))))
        changes.append(_change(old, result, move))
    return changes


def _as_shown_now(kept: Workload, now: Workload) -> Workload:
    """A parameter that was stored whole may have been found to be a secret since."""
    return (
        kept if kept.imported or now.imported or differences.workload(kept, now) else replace(kept, params=now.params)
    )


def _change(old: AnyEntry | None, result: Result, move: Move) -> Change:
    if result.median_s is None:
        before = old.baseline.work if isinstance(old, CountEntry) else None
        ratio = weights.weigh(result.work) / weights.weigh(before) if before and result.work else None
        return Change(result.id, move.action, None, None, move.why, ratio)
    old_s = old.baseline.median_s if old else None
    new_s: float | None = typical_s(result)
    if move.entry and move.action in ("added", "replaced"):
        new_s = move.entry.baseline.median_s
    elif old_s and result.ratio and result.baseline_s == old_s:
        new_s = old_s * result.ratio  # As it was judged.
    return Change(result.id, move.action, old_s, new_s, move.why)


def _old_name(entries: MutableMapping[str, AnyEntry], result: Result) -> str | None:
    for each in result.allowances:
        if each.was and each.was in entries and each.file not in entries[each.was].used:
            return each.was
    return None


def renamed(entry: E, old: str, new: str) -> E:
    return replace(entry, was=tuple(key for key in (old, *entry.was) if key != new))


def recordable(result: Result) -> bool:
    """Unreliable results cannot be trusted, and those with ``versus`` are gated on a ratio and need no baseline."""
    return not result.unreliable and result.min_speedup is None


def best_median_s(result: Result) -> float:
    return result.best.median_s if result.best else result.time_s


def typical_s(result: Result) -> float:
    """The best pass's time, unless a race showed even that one to have been disturbed."""
    best_s = best_median_s(result)
    raced_s = result.new_s if result.interval else None
    return raced_s if raced_s and best_s > DISTURBED * raced_s else best_s


def fresh(result: Result, run: Run, old: AnyEntry | None = None, most_s: float = math.inf) -> AnyEntry:
    """A file has entries of one kind, which is that of the results that are put in it."""
    if result.median_s is None:
        return count_entries.fresh(result, run, old if isinstance(old, CountEntry) else None)
    return _timed(result, run, old if isinstance(old, Entry) else None, most_s)


def _timed(result: Result, run: Run, old: Entry | None, most_s: float) -> Entry:
    """A new baseline and noise figures. ``old`` gives its names, its place in the history, and launches that hold."""
    reading = stats.reading_of(result)
    scale = min(typical_s(result), most_s) / reading.median_s
    # A CPU's probes describe the minute of the pass. A GPU's also say that this is device time.
    has_probes = scale >= 1 / DISTURBED or device_noise.is_device_time(reading)
    baseline = Baseline(
        median_s=stats.rounded(reading.median_s * scale),
        low_s=reading.low_s and stats.rounded(reading.low_s * scale),
        mean_s=reading.mean_s and stats.rounded(reading.mean_s * scale),
        jitter=reading.jitter and stats.rounded(reading.jitter, 2),
        cpu_share=reading.cpu_share,
        probes_s=reading.probes_s if has_probes else {},
        peak_bytes=result.peak_bytes,
        host_s=result.host_s,
        commit=run.commit,
        sources=result.sources,
        versions=run.versions,
        distributions=result.distributions,
        environment=result.environment,
        compile_s=result.compile_s,
        graph_breaks=result.graph_breaks,
        launches=result.launches or (old.baseline.launches if old and result.verdict == "unchanged" else ()),
    )
    entry = Entry(baseline=baseline, runs_s=(baseline.median_s,), kernel=result.kernel, workload=result.workload)
    return replace(entry, was=old.was, recorded=old.recorded) if old else entry


def with_run(entry: Entry, result: Result) -> Entry:
    """Add a run to the noise figures. The baseline stays, or small slowdowns would add up unseen."""
    runs_s = (*entry.runs_s, stats.rounded(best_median_s(result)))[-RUNS_KEPT:]
    workload = entry.workload if result.imported or entry.workload.imported else result.workload
    baseline = _completed(entry.baseline, result) if result.verdict == "unchanged" else entry.baseline
    return replace(entry, baseline=baseline, runs_s=runs_s, kernel=result.kernel, workload=workload)


def _completed(baseline: Baseline, unchanged: Result) -> Baseline:
    """A baseline may have been made without a trace, or without samples."""
    reading = stats.reading_of(unchanged)
    mean_s = reading.mean_s and stats.rounded(reading.mean_s * baseline.median_s / reading.median_s)
    return replace(baseline, launches=baseline.launches or unchanged.launches, mean_s=baseline.mean_s or mean_s)


def rehomed(entry: Entry, result: Result, run: Run) -> Entry:
    """Give a baseline that can no longer be raced this run's commit and environment. Its reference time stays."""
    baseline = replace(_in_environment(entry.baseline, result, run), commit=run.commit, sources=result.sources)
    return replace(entry, baseline=baseline, workload=result.workload, unapproved=None)


def _in_environment(baseline: Baseline, result: Result, run: Run) -> Baseline:
    return replace(baseline, versions=run.versions, distributions=result.distributions, environment=result.environment)


def within_tolerance(entry: Entry, result: Result, run: Run) -> Move:
    """An upgrade that did no harm becomes the reference. The commit stays, or every upgrade would forgive a little."""
    kept = replace(with_run(entry, result), unapproved=None)
    changes = offline.changed_environment(entry, result, run)
    why = units.some(list(changes.values()), differences.MAX_NAMED)
    if differences.IGNORED in changes or differences.OPTIONS in changes:  # These are stored with its files.
        return Move(rehomed(kept, result, run), "kept", why)
    if changes or not entry.baseline.environment:
        kept = replace(kept, baseline=_in_environment(kept.baseline, result, run))
    return Move(kept, "kept", why)


def accepted(run: Run, reason: str, old: AnyEntry | None, result: Result, most_s: float = math.inf) -> Move:
    new: Any = fresh(result, run, old, most_s)
    return Move(replace(new, baseline=replace(new.baseline, reason=reason)), "replaced" if old else "added")


def updated(run: Run, is_lost: Callable[[Baseline, Result], bool], entry: AnyEntry | None, result: Result) -> Move:
    """``--gpuperf-update`` adds a run to an entry within tolerance, and starts any other afresh."""
    if entry is None:
        return Move(fresh(result, run), "added")
    if isinstance(entry, CountEntry):
        return recounted(entry, result, run)
    if why := _outdated(entry, result):
        return Move(fresh(result, run, entry), "replaced", why)
    if differences.changed_library(entry.baseline.versions, run.versions) or is_lost(entry.baseline, result):
        return Move(rehomed(with_run(entry, result), result, run), "kept", "within tolerance; races now use this code")
    move = within_tolerance(entry, result, run)
    return move._replace(why="; ".join(filter(None, ("within tolerance, so the baseline stays", move.why))))


def recounted(entry: CountEntry, result: Result, run: Run) -> Move:
    if why := count_entries.outdated(entry, result, run, offline.settings_of(result)):
        return Move(fresh(result, run, entry), "replaced", why)
    return Move(replace(entry, kernel=result.kernel, unapproved=None), "kept")


def _outdated(entry: Entry, result: Result) -> str | None:
    if changes := differences.workload(entry.workload, result.workload):
        return changes
    limit = 1 + (result.tolerance or 0.0)
    if not 1 / limit <= stored.ratio(entry.baseline, stats.reading_of(result)) <= limit:
        return f"outside the tolerance of {units.percent(limit - 1)}"
    old, new = entry.baseline.peak_bytes, result.peak_bytes
    tolerance = result.memory_tolerance or 0.0
    if findings.grew(old, new, tolerance) or findings.grew(new, old, tolerance):
        return f"peak memory {units.size(old or 0)} -> {units.size(new or 0)}"
    return None
