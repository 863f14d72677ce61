"""What recording a run on main does to one entry. Under ``ratchet`` an anchor's time can only fall."""

from dataclasses import replace

from ..records import Entry, Result, Run
from . import offline
from .entries import Move, fresh, rehomed, with_run, within_tolerance
from .rules import comparable

POLICIES = ("ratchet", "latest")


def verdict(entry: Entry, result: Result, run: Run) -> str:
    """The run's own verdict, if it was about this anchor. Otherwise what stored numbers say."""
    if result.baseline_s == entry.anchor.median_s:
        return result.verdict
    return offline.judge(entry, result, run, replace(offline.settings_of(result), budget=None)).verdict


def step(entry: Entry | None, result: Result, run: Run, policy: str, *, lost: bool) -> Move:
    """``lost`` says that the anchor can no longer be raced."""
    if entry is None:
        return Move(fresh(result, run), "added")
    changes, taken = comparable.differences(entry.workload, result.workload), fresh(result, run, entry)
    if policy == "latest":
        return Move(taken if changes else replace(taken, runs_s=with_run(entry, result).runs_s), "replaced", changes)
    if changes:
        return Move(entry, "skipped", f"{changes}; it is not gated until you accept it")
    found = verdict(entry, result, run)
    if found == "slower":
        return Move(entry, "skipped", "slower, so the anchor stays; if that is intended, accept it")
    if found == "faster" and result.median_s < entry.anchor.median_s:
        return Move(taken, "replaced", "a confirmed gain")
    # A gain that was raced in a slow minute has no better time to store, but later races must be against it.
    if found == "faster" or (lost and found == "unchanged"):
        return Move(rehomed(with_run(entry, result), result, run), "kept", "races now use this commit")
    return within_tolerance(entry, result, run) if found == "unchanged" else Move(with_run(entry, result), "kept")
