"""Judging fresh passes against a stored entry."""

from __future__ import annotations

from collections.abc import Sequence

from .. import units
from ..records import Entry, Reading
from . import noise, stats
from .judgement import Judgement

MEMORY_SLACK = 1024


def judge(entry: Entry, passes: Sequence[Reading], tolerance: float) -> Judgement:
    """A change counts only if every pass shows it, by more than the tolerance, noise and the machine's own speed."""
    anchor, expected = entry.anchor, noise.estimate(entry, passes)
    typical = stats.median([reading.median_s for reading in passes])
    ratios = [reading.median_s / anchor.median_s for reading in passes]
    factors = [noise.machine_factor(anchor, reading) if expected.follows_machine else 1.0 for reading in passes]
    # Low quantiles move less than medians when a machine is disturbed.
    lows = ratios if expected.steady else [_low_ratio(anchor, reading) for reading in passes]
    allowed, beyond_noise = 1 + tolerance, 1 + tolerance + expected.allowance

    def conclude(reason: str, detail: str = "") -> Judgement:
        return Judgement(reason, detail, anchor.median_s, typical)

    if typical / anchor.median_s > allowed:
        clocks = [noise.clock_factor(anchor, reading) for reading in passes]
        if any(
            slow > 1 + tolerance / 2 and ratio / slow <= allowed for ratio, slow in zip(ratios, clocks, strict=True)
        ):
            return conclude("clocks", f"the GPU's clock is {1 - 1 / max(clocks):.0%} lower than at the baseline")
        if min(ratios) > allowed and all(low / max(f, 1) > beyond_noise for low, f in zip(lows, factors, strict=True)):
            return conclude("slower-beyond-noise")
        busy = f", on a machine now {max(factors) - 1:.0%} slower" if max(factors) > allowed else ""
        return conclude("within-noise", f"noise of {expected.allowance:.0%} could explain it{busy}")
    if max(ratios) < 1 / allowed and all(
        low / min(f, 1) < 1 / beyond_noise for low, f in zip(lows, factors, strict=True)
    ):
        return conclude("faster-beyond-noise")
    if all(factor < 1 / allowed and low / factor > allowed for low, factor in zip(lows, factors, strict=True)):
        return conclude("machine-faster", "the machine is faster than at the baseline, which could hide a regression")
    settled = expected.steady and typical / anchor.median_s >= 1 / allowed
    return conclude("steady" if settled and 1 / allowed <= stats.median(factors) <= allowed else "within-tolerance")


def judge_budget(passes: Sequence[Reading], budget_s: float) -> Judgement:
    best = min(reading.median_s for reading in passes)
    if best > budget_s:
        return Judgement("over-budget", f"over its budget of {units.seconds(budget_s)}", new_s=best)
    return Judgement("within-budget", f"within its budget of {units.seconds(budget_s)}", new_s=best)


def grew(old_bytes: int | None, new_bytes: int | None, tolerance: float) -> bool:
    return old_bytes is not None and new_bytes is not None and new_bytes > old_bytes * (1 + tolerance) + MEMORY_SLACK


def with_memory(judgement: Judgement, old_bytes: int | None, new_bytes: int | None, tolerance: float) -> Judgement:
    """Add the memory gate to a judgement on time. The allocator's counts are exact, so they need no confirming."""
    if not grew(old_bytes, new_bytes, tolerance):
        return judgement
    text = f"peak memory {units.size(old_bytes or 0)} -> {units.size(new_bytes or 0)}, limit {units.percent(tolerance)}"
    if judgement.verdict == "slower":
        return judgement.adding(text)
    return Judgement("more-memory", text, notes=judgement.notes)


def _low_ratio(anchor: Reading, reading: Reading) -> float:
    return reading.low_s / anchor.low_s if reading.low_s and anchor.low_s else reading.median_s / anchor.median_s
