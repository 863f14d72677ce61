"""Judging fresh passes against an entry's stored numbers."""

from collections.abc import Sequence

from ... import stats
from ...records import Entry, Reading
from .. import noise
from ..evidence import Case, Evidence
from ..judgement import Judgement, Reason, reason

STEADY = reason("steady", "unchanged", "Both sides are steady, and the time is within the tolerance")
WITHIN_TOLERANCE = reason(
    "within-tolerance", "unchanged", "Within the tolerance by stored numbers, on a noisy benchmark"
)
FASTER = reason("faster-beyond-noise", "faster", "Faster than the baseline by more than noise explains")
SLOWER = reason("slower-beyond-noise", "slower", "Slower than the baseline by more than noise explains")
WITHIN_NOISE = reason("within-noise", "inconclusive", "Over the tolerance, but noise could explain it")
CLOCKS = reason("clocks", "inconclusive", "Over the tolerance, but the GPU's clock is lower by as much")
MACHINE_FASTER = reason(
    "machine-faster", "inconclusive", "The machine is faster than at the baseline, and the benchmark is not"
)


def decide(case: Case, evidence: Evidence) -> Judgement | None:
    """Settle what is steady. All else is a suspect: a baseline taken in a slow minute hides regressions."""
    if case.entry is None:
        return None
    judgement, confirm = judge(case.entry, evidence.passes[:1], case.settings.tolerance), case.settings.confirm
    return judgement if confirm == "off" or (judgement.reason == STEADY and confirm != "race") else None


def judge(entry: Entry, passes: Sequence[Reading], tolerance: float) -> Judgement:
    """A change counts only if every pass shows it, by more than the tolerance, noise and the machine's own speed."""
    anchor, expected = entry.anchor, noise.estimate(entry, passes)
    typical = stats.median([reading.median_s for reading in passes])
    ratios = [reading.median_s / anchor.median_s for reading in passes]
    factors = [noise.machine_factor(anchor, reading) if expected.follows_machine else 1.0 for reading in passes]
    # Low quantiles move less than medians when a machine is disturbed.
    lows = ratios if expected.steady else [_low_ratio(anchor, reading) for reading in passes]
    scaled = list(zip(lows, factors, strict=True))
    allowed, beyond_noise = 1 + tolerance, 1 + tolerance + expected.allowance

    def conclude(why: Reason, detail: str = "") -> Judgement:
        return Judgement(why, detail, anchor.median_s, typical)

    if typical / anchor.median_s > allowed:
        clocks = [noise.clock_factor(anchor, reading) for reading in passes]
        if any(slow > 1 + tolerance / 2 and r / slow <= allowed for r, slow in zip(ratios, clocks, strict=True)):
            return conclude(CLOCKS, f"the GPU's clock is {1 - 1 / max(clocks):.0%} lower than at the baseline")
        if min(ratios) > allowed and all(low / max(f, 1) > beyond_noise for low, f in scaled):
            return conclude(SLOWER)
        busy = f", on a machine now {max(factors) - 1:.0%} slower" if max(factors) > allowed else ""
        return conclude(WITHIN_NOISE, f"noise of {expected.allowance:.0%} could explain it{busy}")
    if max(ratios) < 1 / allowed and all(low / min(f, 1) < 1 / beyond_noise for low, f in scaled):
        return conclude(FASTER)
    if all(factor < 1 / allowed and low / factor > allowed for low, factor in scaled):
        return conclude(MACHINE_FASTER, "the machine is faster than at the baseline, which could hide a regression")
    settled = expected.steady and typical / anchor.median_s >= 1 / allowed
    return conclude(STEADY if settled and 1 / allowed <= stats.median(factors) <= allowed else WITHIN_TOLERANCE)


def _low_ratio(anchor: Reading, reading: Reading) -> float:
    return reading.low_s / anchor.low_s if reading.low_s and anchor.low_s else reading.median_s / anchor.median_s
