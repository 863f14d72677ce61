"""Judging fresh passes against an entry's stored numbers."""

from collections.abc import Sequence

from ... import stats, units
from ...records import Entry, Launch, Reading
from .. import device_noise, noise
from ..evidence import Case, Evidence
from ..judgement import Judgement, Reason, reason

STEADY = reason("steady", "unchanged", "Within the tolerance, by stored numbers that are steady enough to show it")
WITHIN_TOLERANCE = reason(
    "within-tolerance", "unchanged", "Within the tolerance by stored numbers, but close to it or noisy"
)
FASTER = reason("faster-beyond-noise", "faster", "Faster than the baseline by more than noise explains")
SLOWER = reason("slower-beyond-noise", "slower", "Slower than the baseline by more than noise explains")
WITHIN_NOISE = reason("within-noise", "inconclusive", "Over the tolerance, but noise could explain it")
TOO_SMALL = reason("too-small", "inconclusive", "Over the tolerance, but by less than a GPU process's own bias")
CLOCKS = reason("clocks", "inconclusive", "Over the tolerance, but the GPU's clock is lower by as much")
MACHINE_FASTER = reason(
    "machine-faster", "inconclusive", "The machine is faster than at the baseline, and the benchmark is not"
)
CLEAR_SHARE = 0.7
"""Device time under this much of the tolerance needs no further evidence."""


def decide(case: Case, evidence: Evidence) -> Judgement | None:
    """Settle what is steady. All else is a suspect: a baseline taken in a slow minute hides regressions."""
    if case.entry is None:
        return None
    judgement, confirm = judge(case.entry, evidence.passes[:1], case.settings.tolerance), case.settings.confirm
    return judgement if confirm == "off" or (judgement.reason == STEADY and confirm != "race") else None


def judge(
    entry: Entry, passes: Sequence[Reading], tolerance: float, traced: Sequence[Launch] | None = None
) -> Judgement:
    """A change counts only if every pass shows it, by more than the tolerance, noise and the machine's own speed."""
    if device_noise.is_device_time(entry.baseline, *passes):
        return _judge_device_time(entry, passes, tolerance, traced)
    baseline, expected = entry.baseline, noise.estimate(entry, passes)
    typical = stats.median([reading.median_s for reading in passes])
    ratios = [reading.median_s / baseline.median_s for reading in passes]
    factors = [noise.machine_factor(baseline, reading) ** expected.follows_machine for reading in passes]
    # Low quantiles move less than medians when a machine is disturbed.
    lows = ratios if expected.steady else [_low_ratio(baseline, reading) for reading in passes]
    scaled = list(zip(lows, factors, strict=True))
    allowed, beyond_noise = 1 + tolerance, 1 + tolerance + expected.allowance

    def conclude(why: Reason, detail: str = "") -> Judgement:
        return Judgement(why, detail, baseline.median_s, typical)

    if typical / baseline.median_s > allowed:
        clocks = [noise.clock_factor(baseline, reading) for reading in passes]
        if any(slow > 1 + tolerance / 2 and r / slow <= allowed for r, slow in zip(ratios, clocks, strict=True)):
            return conclude(CLOCKS, _lower_clock(clocks))
        slowest = [noise.slowest_probe(baseline, reading) ** expected.follows_machine for reading in passes]
        excused = list(zip(lows, slowest, strict=True))
        if min(ratios) > beyond_noise and all(low / max(f, 1) > beyond_noise for low, f in excused):
            return conclude(SLOWER)
        return conclude(WITHIN_NOISE, _excuse(ratios, excused, beyond_noise))
    if max(ratios) < 1 / allowed and all(low / min(f, 1) < 1 / beyond_noise for low, f in scaled):
        return conclude(FASTER)
    if all(factor < 1 / allowed and low / factor > allowed for low, factor in scaled):
        return conclude(MACHINE_FASTER, "the machine is faster than at the baseline, which could hide a regression")
    settled = expected.steady and typical / baseline.median_s >= 1 / allowed
    return conclude(STEADY if settled and 1 / allowed <= stats.median(factors) <= allowed else WITHIN_TOLERANCE)


def _judge_device_time(
    entry: Entry, passes: Sequence[Reading], tolerance: float, traced: Sequence[Launch] | None
) -> Judgement:
    baseline_s, expected = entry.baseline.median_s, device_noise.estimate(entry, passes, traced)
    times = [device_noise.unbiased_s(entry, reading, traced) for reading in passes]
    clocks = [noise.clock_factor(entry.baseline, reading) for reading in passes]
    # A kernel follows the clock fully, or not at all if it waits for memory. Either may be so.
    least = [seconds / max(clock, 1) - baseline_s for seconds, clock in zip(times, clocks, strict=True)]
    most = [seconds / min(clock, 1) - baseline_s for seconds, clock in zip(times, clocks, strict=True)]
    typical_s, allowed_s = stats.median(times), tolerance * baseline_s
    # Unchanged code never gets this far, and a change that is just within the tolerance seldom does.
    beyond_s = max(expected.total_s, allowed_s + expected.total_s / 2)

    def conclude(why: Reason, detail: str = "") -> Judgement:
        return Judgement(why, detail, baseline_s, typical_s)

    if min(least) > beyond_s:
        return conclude(SLOWER)
    if max(most) < -max(expected.fixed_s, beyond_s * baseline_s / (baseline_s + beyond_s)):
        return conclude(FASTER)
    if typical_s - baseline_s > allowed_s:
        if max(clocks) > 1 + tolerance / 2 and stats.median(least) <= allowed_s:
            return conclude(CLOCKS, _lower_clock(clocks))
        if typical_s - baseline_s <= expected.fixed_s:
            return conclude(TOO_SMALL, f"processes differ by up to {units.seconds(expected.fixed_s)}")
        return conclude(WITHIN_NOISE, f"it takes {beyond_s / baseline_s:.1%} to fail without a race")
    if stats.median(most) > allowed_s and min(clocks) < 1 / (1 + tolerance / 2):
        return conclude(MACHINE_FASTER, "the GPU's clock is higher than at the baseline, which could hide a regression")
    clear_s = max(CLEAR_SHARE * allowed_s, allowed_s - expected.total_s / 3)
    is_clear = -max(allowed_s, expected.fixed_s) <= typical_s - baseline_s and stats.median(most) <= clear_s
    return conclude(STEADY if is_clear else WITHIN_TOLERANCE)


def _excuse(ratios: Sequence[float], scaled: Sequence[tuple[float, float]], beyond: float) -> str:
    """Why a time over the tolerance did not fail."""
    if stats.median(ratios) <= beyond:
        return f"it takes {units.change(beyond)} to fail by stored numbers"
    if min(ratios) <= beyond:
        return f"one pass read only {units.change(min(ratios))}"
    low, factor = min(scaled, key=lambda pair: pair[0] / max(pair[1], 1))
    if low <= beyond:
        return f"its quickest calls are only {units.change(low)}, and it takes {units.change(beyond)} to fail"
    return f"the machine is now {factor - 1:.0%} slower, which with noise could explain it"


def _lower_clock(clocks: Sequence[float]) -> str:
    return f"the GPU's clock is {1 - 1 / max(clocks):.0%} lower than at the baseline"


def _low_ratio(baseline: Reading, reading: Reading) -> float:
    return reading.low_s / baseline.low_s if reading.low_s and baseline.low_s else reading.median_s / baseline.median_s
