"""Which rank arrives last. A collective makes all wait for that one, so their times are equal and cannot tell."""

import statistics
from collections.abc import Sequence

from ..gate.evidence import Lateness
from .disturbances import Probes
from .lockstep import Lockstep
from .observer import Step
from .sampler import Sampler

__tracebackhide__ = True
LOOKS_S, FEWEST_LOOKS, MOST_LOOKS = 0.06, 3, 9


def look(sampler: Sampler, median_s: float) -> Lateness:
    """For each of a few more calls, how late each rank was."""
    timer, lockstep, device = sampler.timer, sampler.timer.lockstep, sampler.timer.device
    found, probes = [], Probes(timer)
    for _ in range(max(FEWEST_LOOKS, min(round(LOOKS_S / median_s), MOST_LOOKS)) * timer.can_pause):
        with lockstep.marking(device.mark) as marks:
            seconds = sampler.sample(Step("other", is_sample=True), 1).seconds
        if seconds is not None:
            arrivals = [device.between(marks[0], mark) for mark in marks[1:]]
            found.append(_behind(lockstep, [*arrivals, seconds]))
        probes.take_if_due()
    return Lateness(found, lockstep.share(statistics.geometric_mean(probes.readings().values() or [1])))


def _behind(lockstep: Lockstep, moments: Sequence[float]) -> list[float]:
    """How far each rank was behind the first, summed over the moments of one call."""
    found = lockstep.share(list(moments))
    if len(set(map(len, found))) > 1:  # As in a pipeline. Only the ends can be compared.
        found = [each[-1:] for each in found]
    first = list(map(min, zip(*found, strict=True)))
    return [sum(own) - sum(first) for own in found]
