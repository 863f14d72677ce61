"""How far a time that includes the host's can move between runs, with no change to the code."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import stats
from ..records import Entry, Reading
from . import device_noise

STEADY_JITTER, SLEEPING_JITTER = 0.005, 0.2
STEADY_SPREAD = 0.01
RUNS_TO_LEARN = 5

# Each is a range over which something goes smoothly from nothing to all.
UNREST_ON_CPU, UNREST_ELSEWHERE = (0.002, 0.006), (0.005, 0.02)
"""A timed spin's samples agree within 0.2%, and those of a CPU kernel, which follows the machine, seldom in 0.6%."""
AWAKE = (0.1, 0.4)
RESTLESS_RUNS = (0.005, 0.02)

# Allowances, on top of the tolerance.
STEADY, SLEEPING = 0.01, 0.05
PRIOR, BLIND_PRIOR = 0.35, 0.9
"""For what follows the machine, until recorded runs say more: with probes of its speed, and without."""
CPU_LAYOUT, CPU_NOISY = 0.10, 0.25
"""What is left of that on a CPU, since where a process's buffers happen to lie moves a kernel."""
PER_JITTER = 1.5
"""The median of a call that flips between two speeds can be either."""


class Noise(NamedTuple):
    allowance: float
    steady: bool = False
    """Stored numbers can show that the time is within the tolerance."""
    follows_machine: float = 1.0
    """How far slower probes may excuse a slowdown, from 0 for a function that keeps its own time to 1."""


def estimate(entry: Entry, passes: Sequence[Reading]) -> Noise:
    if device_noise.is_device_time(entry.baseline, *passes):
        return Noise(
            device_noise.estimate(entry, passes).total_s / entry.baseline.median_s, True, follows_machine=False
        )
    baseline, on_cpu, seen = entry.baseline, entry.workload.threads is not None, stats.spread(entry.runs_s) or 0.0

    def larger(of: Callable[[Reading], float]) -> float:
        """One calm pass shows that the others were disturbed."""
        return max(of(baseline), min(map(of, passes)))

    awake = _ramp(max(1.0 if each.cpu_share is None else each.cpu_share for each in (baseline, *passes)), *AWAKE)
    follows = awake * _ramp(unrest := larger(_unrest), *(UNREST_ON_CPU if on_cpu else UNREST_ELSEWHERE))
    prior = PRIOR if all(each.probes_s for each in (baseline, *passes)) else BLIND_PRIOR
    left = _between(CPU_LAYOUT, CPU_NOISY, _ramp(seen, *RESTLESS_RUNS)) if on_cpu else 2 * STEADY
    least = _between(SLEEPING, STEADY, awake)
    usual = _between(least, max(least, _between(prior, left, _ramp(len(entry.runs_s), 2, RUNS_TO_LEARN))), follows)
    scatter = PER_JITTER * _between(min(unrest, SLEEPING_JITTER), larger(lambda each: each.jitter or 0.0), awake)
    learned = min(4 * seen, _between(2 * SLEEPING, 1.0, awake))
    jitter = larger(lambda each: 1.0 if each.jitter is None else each.jitter)
    repeats = seen <= STEADY_SPREAD and (jitter < STEADY_JITTER or len(entry.runs_s) >= RUNS_TO_LEARN)
    return Noise(max(usual, scatter, learned), repeats or (awake < 0.5 and jitter < SLEEPING_JITTER), follows)


def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)


def _between(start: float, end: float, share: float) -> float:
    return start + (end - start) * share


def _unrest(reading: Reading) -> float:
    """A disturbance only adds time, so the quicker half of the samples shows the function's own spread."""
    if reading.jitter is None:
        return 1.0
    return min(reading.jitter, reading.median_s / reading.low_s - 1) if reading.low_s else reading.jitter


def machine_factor(baseline: Reading, reading: Reading) -> float:
    """How much slower the probes are now than at the baseline: their geometric mean, or 1 without any."""
    logs = [
        math.log(now / baseline.probes_s[name]) for name, now in reading.probes_s.items() if name in baseline.probes_s
    ]
    return math.exp(sum(logs) / len(logs)) if logs else 1.0


def slowest_probe(baseline: Reading, reading: Reading) -> float:
    """A neighbour may double the interpreter's time and leave a copy's alone, and a kernel can be like either."""
    known = (now / baseline.probes_s[name] for name, now in reading.probes_s.items() if name in baseline.probes_s)
    return max(known, default=1.0)


def clock_factor(baseline: Reading, reading: Reading) -> float:
    before, now = baseline.probes_s.get("clock"), reading.probes_s.get("clock")
    return now / before if before and now else 1.0


def ratio_at_worst(entry: Entry, passes: Sequence[Reading], reading: Reading) -> float:
    """What a pass would have read against the baseline, had the machine been no faster than it was then."""
    factor = machine_factor(entry.baseline, reading) ** estimate(entry, passes).follows_machine
    return float(reading.median_s / entry.baseline.median_s / min(factor, 1))
