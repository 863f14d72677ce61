"""How long a call takes to return to the host."""

from .. import clock, stats
from .sampler import Sampler

__tracebackhide__ = True
BURST_S = 0.003
FEWEST_IN_BURST, MOST_IN_BURST = 3, 32
LONGEST_IN_BURST_S = 0.005


def measure(sampler: Sampler, median_s: float) -> float | None:
    """From a burst where the limits allow one, or else from the samples."""
    timer = sampler.timer
    times = timer.host_times
    call_s = timer.lockstep.most(max(median_s, min(times, default=0)))
    if sampler.plan.timing.max_iters is None and not timer.includes_host and call_s < LONGEST_IN_BURST_S:
        return stats.rounded(burst(sampler, call_s), 3)
    return stats.rounded(stats.quantile(times, 0.1) / sampler.plan.batch, 3) if times else None


def burst(sampler: Sampler, call_s: float) -> float:
    """Calls in a row, as a model makes them. The host is often disturbed, so a low quantile counts."""
    subject, device = sampler.timer.subject, sampler.timer.device
    times = []
    for _ in range(max(FEWEST_IN_BURST, min(round(BURST_S / call_s), MOST_IN_BURST))):
        with sampler.aside():
            subject.prepare()
            if subject.setup:
                device.synchronize()
            began = clock.now()
            subject.call()
            times.append(clock.now() - began)
    device.synchronize()
    return max(stats.quantile(times, 0.1) / sampler.plan.batch, 1e-9)
