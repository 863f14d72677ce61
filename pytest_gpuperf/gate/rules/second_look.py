"""A GPU suspect is timed again in one fresh process, and traced. That settles most, with no git, build or race."""

from dataclasses import replace

from ...records import Baseline, Entry
from .. import device_noise, launches
from ..evidence import Case, Evidence, Look, Step, WantLook
from ..judgement import Judgement, reason
from . import stored

SLOWER = reason("slower-twice", "slower", "Slower than the baseline, well beyond noise, in a second process too")
LEVEL = reason(
    "second-look-level", "unchanged", "A second process, or its trace, shows that it is within the tolerance"
)
GAP_S = 1e-6
"""What a launch adds to the time between events, beyond its kernel's own."""


def decide(case: Case, evidence: Evidence) -> Step | None:
    entry, look = case.entry, evidence.look
    if (
        entry is None
        or case.settings.confirm != "auto"
        or not device_noise.is_device_time(entry.baseline, *evidence.passes)
    ):
        return None
    if look is None:
        return WantLook()
    if look.reading is None or not device_noise.is_device_time(look.reading):
        return None
    both, tolerance = (evidence.passes[0], look.reading), case.settings.tolerance
    judgement, noise = (
        stored.judge(entry, both, tolerance, look.launches),
        device_noise.estimate(entry, both, look.launches),
    )
    baseline_s = entry.baseline.median_s
    least_s = min(device_noise.unbiased_s(entry, each, look.launches) for each in both) - baseline_s
    allowed_s, grew_s = tolerance * baseline_s, _kernels_grew_s(entry, look)

    if judgement.reason in (stored.CLOCKS, stored.MACHINE_FASTER):
        return None  # In a race both sides have the same clock.
    if _only_gaps(entry, look, allowed_s) and allowed_s < least_s <= allowed_s + noise.total_s:
        return replace(
            judgement, reason=LEVEL, detail="its kernels take as long as before; the rest is gaps between launches"
        )
    # A trace is free of the process's bias, so with one the fixed part need not be allowed on top of the tolerance.
    traced_slower = grew_s is not None and grew_s > allowed_s + noise.relative_s / 2
    if judgement.verdict == "slower" or (traced_slower and least_s > max(allowed_s, noise.fixed_s)):
        return replace(judgement, reason=SLOWER, detail="in two processes")
    if judgement.verdict == "faster":
        return judgement.adding("in two processes")
    if stored.judge(entry, both[:1], tolerance + noise.total_s / baseline_s, look.launches).verdict == "slower":
        return None  # Far slower here and not there: only a race can tell whether the code or this process is to blame.
    if judgement.reason == stored.TOO_SMALL:
        return judgement
    hidden = noise.fixed_s > allowed_s  # A race could convict nothing that is this close.
    if judgement.reason == stored.STEADY or (judgement.verdict == "unchanged" and (hidden or least_s < 0)):
        return replace(judgement, reason=LEVEL, detail="in two processes") if hidden or not traced_slower else None
    if judgement.verdict == "unchanged" and grew_s is not None and grew_s <= allowed_s / 2:
        return replace(judgement, reason=LEVEL, detail="in two processes")
    return None


def explain(case: Case, evidence: Evidence, judgement: Judgement) -> Judgement:
    """Name the kernels that grew, where the baseline and a trace say."""
    old, new = case.entry.baseline.launches if case.entry else (), evidence.launches
    if judgement.verdict != "slower" or judgement.cause or not new:
        return judgement
    slowdown_s = (judgement.new_s or 0.0) - (judgement.old_s or 0.0)
    cause = launches.explain(old, new, slowdown_s) if old else "the baseline does not say what it launched"
    return replace(judgement, cause=cause)


def say_limit(case: Case, evidence: Evidence, judgement: Judgement) -> Judgement:
    """Say where a process's bias is larger than the tolerance, and what would see more."""
    reading = evidence.passes[0]
    if judgement.verdict not in ("unchanged", "inconclusive") or not device_noise.is_device_time(reading):
        return judgement
    own = Baseline(median_s=reading.median_s, host_s=evidence.host_s)
    entry = case.entry or Entry(baseline=own, runs_s=(), kernel="", workload=case.workload)
    seen = device_noise.estimate(entry, [reading], evidence.launches).fixed_s / entry.baseline.median_s
    advice = "a larger input" if case.workload.method == "profiler" else "method='profiler'"
    return judgement.adding(
        f"sees changes from {seen:.0%}, {advice} sees more" if seen > case.settings.tolerance + 0.005 else ""
    )


def _kernels_grew_s(entry: Entry, look: Look) -> float | None:
    old, new = entry.baseline.launches, look.launches
    if not (launches.total_s(old) and launches.total_s(new)):
        return None
    gaps_s = GAP_S * (launches.count(new) - launches.count(old)) * (entry.workload.method == "events")
    return launches.total_s(new) - launches.total_s(old) + gaps_s


def _only_gaps(entry: Entry, look: Look, allowed_s: float) -> bool:
    """Equal launches clear nothing, but equal kernel times do, unless the kernels used to overlap."""
    old, grew_s = entry.baseline.launches, _kernels_grew_s(entry, look)
    in_series = launches.total_s(old) <= entry.baseline.median_s and entry.workload.method == "events"
    return grew_s is not None and grew_s <= allowed_s / 2 and in_series and launches.count(old) > 1
