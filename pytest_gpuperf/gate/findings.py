"""The findings beside time. Each is None where it has nothing to hold the benchmark to."""

import functools
from collections.abc import Sequence

from .. import units
from ..errors import NoRace
from ..notes import LOST_WORK, note
from ..records import Finding, Note, Verdict
from . import device_noise, race, rounds
from .case import Case, Lab
from .estimate import Estimate
from .witnesses import is_worth_racing

MEMORY_SLACK = 1024
"""Bytes that may always be added. It also stands in for a smaller peak, since no share of nothing allows anything."""
LAUNCH_NOISE = 3.5
"""Launch time moves up to 2.6 times between processes."""
BUDGET_PASSES = 3
VERSUS_S = 2.0


def unreliable(notes: Sequence[Note]) -> Finding | None:
    """Stands in for every finding that rests on a time."""
    causes = dict.fromkeys(each.text for each in notes if each.spoils)
    return (
        Finding(kind="time", verdict="inconclusive", reason="unreliable", detail="; ".join(causes)) if causes else None
    )


def lost_work(case: Case, lab: Lab) -> Finding | None:
    """A baseline is never made of a call that ran eagerly or launched nothing, so either is a change for the worse."""
    if not (case.entry and any(each.code in LOST_WORK for each in lab.notes)):
        return None
    return Finding(kind="work", verdict="slower", reason="lost-work", detail="that was not so when it was recorded")


def memory(case: Case, lab: Lab, raced: race.Race | None) -> Finding | None:
    """The allocator's counts are exact, so they need no confirming."""
    old = raced.trials[-1].old_peak_bytes if raced else None
    if case.entry:
        old = case.entry.baseline.peak_bytes
    new, tolerance = case.peak_bytes, case.settings.memory_tolerance
    if old is not None and new is None and not case.workload.imported:
        lab.notes.append(note("memory-unknown", "memory is not gated: this allocator keeps no statistics"))
    if old is None or new is None:
        return None
    if not grew(old, new, tolerance):
        return Finding(kind="memory", verdict="unchanged", reason="memory", old=old, new=new, limit=1 + tolerance)
    return Finding(
        kind="memory",
        verdict="slower",
        reason="memory",
        detail=f"peak memory {units.size(old)} -> {units.size(new)}, limit {units.percent(tolerance)}",
        old=max(old, MEMORY_SLACK),
        new=new,
        limit=1 + tolerance,
    )


def grew(old_bytes: int | None, new_bytes: int | None, tolerance: float) -> bool:
    return old_bytes is not None and new_bytes is not None and new_bytes > old_bytes * (1 + tolerance) + MEMORY_SLACK


def launch(case: Case, lab: Lab) -> Finding | None:
    """The host's time to launch, which device time leaves out. Only a race can judge it closely."""
    if not device_noise.is_device_time(lab.passes[0]):
        return None
    old_s = case.entry.baseline.host_s if case.entry else None
    new_s = case.host_s
    tolerance = case.settings.launch_tolerance
    if old_s and new_s and new_s > LAUNCH_NOISE * old_s:
        advice = "; launch_tolerance would gate it" if tolerance is None else ""
        lab.notes.append(
            note("launch-grew", f"launch time grew from {units.roughly(old_s)} to {units.roughly(new_s)}{advice}")
        )
    if tolerance is None or not is_worth_racing(case):
        return None
    try:
        raced = race.run(case, lab, 1 + tolerance, launch=True)
    except NoRace as cause:
        detail = f"launch time needs a race, and there was none: {cause}"
        return Finding(kind="launch", verdict="inconclusive", reason="not-confirmed", detail=detail)
    estimate = raced.estimate
    verdict = _at_most(estimate, 1 + tolerance)
    times = f"{units.seconds(raced.old_s)} -> {units.seconds(raced.old_s * estimate.ratio)}"
    change = units.change(estimate.ratio)
    return Finding(
        kind="launch",
        verdict=verdict,
        reason="noisy" if verdict == "inconclusive" else "launch",
        detail=f"launch {times} ({change}) against {raced.commit[:7]}, limit {units.percent(tolerance)}",
        old=raced.old_s,
        new=raced.old_s * estimate.ratio,
        interval=(estimate.low, estimate.high),
        limit=1 + tolerance,
    )


def budget(case: Case, lab: Lab) -> Finding | None:
    """An absolute limit, which needs no baseline and excuses no regression."""
    budget_s = case.settings.budget
    if budget_s is None:
        return None
    lab.repeat(lambda passes: len(passes) >= BUDGET_PASSES or min(each.median_s for each in passes) <= budget_s)
    best_s = min(each.median_s for each in lab.passes)
    verdict: Verdict = "slower" if best_s > budget_s else "unchanged"
    detail = f"{'over' if best_s > budget_s else 'within'} its budget of {units.seconds(budget_s)}"
    return Finding(kind="budget", verdict=verdict, reason="budget", detail=detail, new=best_s)


def speedup(case: Case, lab: Lab) -> Finding | None:
    """``versus=``: two functions of one test, timed in turns and gated on their ratio."""
    if case.min_speedup is None:
        return None
    limit = 1 / case.min_speedup
    taken = lab.versus(functools.partial(_versus_is_over, limit))
    found, old_s = rounds.estimate(taken), rounds.old_s(taken)
    verdict = _at_most(found, limit)
    speedups = f"{1 / found.ratio:.2f}x as fast as versus ({1 / found.high:.2f} to {1 / found.low:.2f})"
    return Finding(
        kind="speedup",
        verdict=verdict,
        reason="noisy" if verdict == "inconclusive" else "speedup",
        detail=f"{speedups}, needs {case.min_speedup:g}x",
        old=old_s,
        new=old_s * found.ratio,
        interval=(found.low, found.high),
        limit=limit,
    )


def _versus_is_over(limit: float, taken: Sequence[rounds.Round], elapsed: float) -> bool:
    if not rounds.enough(taken, elapsed):
        return False
    return elapsed >= VERSUS_S or _at_most(rounds.estimate(taken), limit) != "inconclusive"


def _at_most(found: Estimate, limit: float) -> Verdict:
    if found.high <= limit:
        return "unchanged"
    return "slower" if found.low > limit else "inconclusive"
