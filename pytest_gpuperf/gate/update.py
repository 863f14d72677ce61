"""How a result becomes, or is added to, a baseline entry."""

from __future__ import annotations

from collections.abc import Callable, MutableMapping
from dataclasses import replace
from typing import Literal, NamedTuple

from .. import units
from ..records import Anchor, Entry, Result, Run
from . import screen, stats, stored

RUNS_KEPT = 8
DISTURBED = 1.15
Action = Literal["added", "replaced", "kept", "skipped"]


class Change(NamedTuple):
    id: str
    action: Action
    old_s: float | None
    new_s: float
    why: str = ""


def recordable(result: Result) -> bool:
    """Spoiled results cannot be trusted, and those with ``versus`` are gated on a ratio and need no baseline."""
    return not result.spoiled and result.min_speedup is None


def typical_s(result: Result) -> float:
    """The first pass's time, unless confirmation showed that pass to have been disturbed."""
    return result.new_s if result.new_s and result.median_s > DISTURBED * result.new_s else result.median_s


def fresh(result: Result, run: Run, old: Entry | None = None) -> Entry:
    """A new anchor and new noise figures. Only the names and the place in the history come from ``old``."""
    reading, median_s = stats.reading_of(result), typical_s(result)
    anchor = Anchor(
        median_s=stats.rounded(median_s),
        low_s=stats.rounded(min(reading.low_s, median_s)) if reading.low_s else None,
        jitter=None if reading.jitter is None else stats.rounded(reading.jitter, 2),
        cpu_share=result.cpu_share,
        probes_s=result.probes_s if median_s == result.median_s else {},
        peak_bytes=result.peak_bytes,
        host_s=result.host_s,
        commit=run.commit,
        sources=result.sources,
        versions=run.versions,
    )
    entry = Entry(anchor=anchor, runs_s=(anchor.median_s,), kernel=result.kernel, workload=result.workload)
    return replace(entry, was=old.was, recorded=old.recorded) if old else entry


def with_run(entry: Entry, result: Result) -> Entry:
    """Add a run to the noise figures. The anchor stays, or small slowdowns would add up unseen."""
    return replace(entry, runs_s=(*entry.runs_s, stats.rounded(result.median_s))[-RUNS_KEPT:], kernel=result.kernel)


def rehomed(entry: Entry, result: Result, run: Run) -> Entry:
    """Give an anchor that can no longer be raced this run's commit and libraries. Its reference time stays."""
    anchor = replace(entry.anchor, commit=run.commit, sources=result.sources, versions=run.versions)
    return replace(entry, anchor=anchor, workload=result.workload)


def apply(entries: MutableMapping[str, Entry], run: Run, is_lost: Callable[[Anchor, Result], bool]) -> list[Change]:
    """Apply ``--gpuperf-update``: add a run to an entry within tolerance, and start any other afresh."""
    changes = []
    for result in run.results:
        entry = entries.get(result.id)
        old_s = entry.anchor.median_s if entry else None
        if not recordable(result):
            changes.append(Change(result.id, "skipped", old_s, result.median_s, result.detail))
        elif entry is None:
            entries[result.id] = fresh(result, run)
            changes.append(Change(result.id, "added", None, result.median_s))
        elif why := _outdated(entry, result):
            entries[result.id] = fresh(result, run, entry)
            changes.append(Change(result.id, "replaced", old_s, result.median_s, why))
        elif is_lost(entry.anchor, result):
            entries[result.id] = rehomed(with_run(entry, result), result, run)
            changes.append(
                Change(result.id, "kept", old_s, result.median_s, "within tolerance; races now use this code")
            )
        else:
            entries[result.id] = with_run(entry, result)
            changes.append(Change(result.id, "kept", old_s, result.median_s, "within tolerance, so the anchor stays"))
    return changes


def _outdated(entry: Entry, result: Result) -> str | None:
    allowed = 1 + (result.tolerance or 0.0)
    if changes := screen.differences(entry.workload, result.workload):
        return ", ".join(changes)
    if not 1 / allowed <= result.median_s / entry.anchor.median_s <= allowed:
        return f"outside the tolerance of {units.percent(allowed - 1)}"
    old, new, limit = entry.anchor.peak_bytes, result.peak_bytes, result.memory_tolerance or 0.0
    if stored.grew(old, new, limit) or stored.grew(new, old, limit):
        return f"peak memory {units.size(old or 0)} -> {units.size(new or 0)}"
    return None
