"""What recording a run on main does to one entry. Under ``ratchet`` an anchor's time can only fall."""

from __future__ import annotations

from dataclasses import replace

from ..records import Entry, Result, Run
from ..settings import Settings
from . import screen, stats, stored, update

POLICIES = ("ratchet", "latest")


def verdict(entry: Entry, result: Result) -> str:
    """The run's own verdict, if it was about this anchor. Otherwise what stored numbers say."""
    allowed = 1 + (Settings.tolerance if result.tolerance is None else result.tolerance)
    if result.baseline_s == entry.anchor.median_s:
        return result.verdict
    memory = Settings.memory_tolerance if result.memory_tolerance is None else result.memory_tolerance
    judgement = stored.judge(entry, [stats.reading_of(result)], allowed - 1)
    return stored.with_memory(judgement, entry.anchor.peak_bytes, result.peak_bytes, memory).verdict


def step(entry: Entry | None, result: Result, run: Run, policy: str, *, lost: bool) -> tuple[Entry, update.Action, str]:
    """``lost`` says that the anchor can no longer be raced."""
    if entry is None:
        return update.fresh(result, run), "added", ""
    changes = ", ".join(screen.differences(entry.workload, result.workload))
    if policy == "latest":
        taken = update.fresh(result, run, entry)
        return taken if changes else replace(taken, runs_s=update.with_run(entry, result).runs_s), "replaced", changes
    if changes:
        return entry, "skipped", f"{changes}; it is not gated until you accept it"
    found = verdict(entry, result)
    if found == "slower":
        return entry, "skipped", "slower, so the anchor stays; if that is intended, accept it"
    if found == "faster" and result.median_s < entry.anchor.median_s:
        return update.fresh(result, run, entry), "replaced", "a confirmed gain"
    # A gain that was raced in a slow minute has no better time to store, but later races must be against it.
    if found == "faster" or (lost and found == "unchanged"):
        return update.rehomed(update.with_run(entry, result), result, run), "kept", "races now use this commit"
    return update.with_run(entry, result), "kept", ""
