"""How far a time that includes the host's can move between runs, with no change to the code."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .. import stats
from ..records import Entry, Reading
from . import device_noise

STEADY_JITTER = 0.005
CLOCKWORK_JITTER = 0.002
SLEEPING_SHARE = 0.25
SLEEPING_JITTER = 0.2
STEADY_SPREAD = 0.01
RUNS_TO_LEARN = 5

# Allowances, on top of the tolerance.
STEADY = 0.01
SLEEPING = 0.05
CPU_LAYOUT = 0.10
"""Where a process's buffers happen to lie moves a CPU kernel this much, however steady its samples are."""
CPU_NOISY = 0.25
PRIOR = 0.35
"""For a jittery benchmark with too few recorded runs to learn from."""
BLIND_PRIOR = 0.9
"""The same, where there are no probes to say how fast the machine was."""


class Noise(NamedTuple):
    allowance: float
    steady: bool = False
    """Stored numbers can show that the time is within the tolerance."""
    follows_machine: float = 1.0
    """How far slower probes may excuse a slowdown, from 0 for a function that keeps its own time to 1."""


def estimate(entry: Entry, passes: Sequence[Reading]) -> Noise:
    if device_noise.is_device_time(entry.anchor, *passes):
        return Noise(device_noise.estimate(entry, passes).total_s / entry.anchor.median_s, True, follows_machine=False)
    anchor, on_cpu = entry.anchor, entry.workload.threads is not None
    jitter = max(_jitter(anchor), stats.median([_jitter(reading) for reading in passes]))
    seen = stats.spread(entry.runs_s)
    learned, calm = min(4 * (seen or 0.0), 1.0), (seen or 0.0) <= STEADY_SPREAD
    if jitter < SLEEPING_JITTER and all(_sleeps(reading) for reading in (anchor, *passes)):
        return Noise(max(SLEEPING, min(learned, 2 * SLEEPING)), steady=True, follows_machine=False)
    if jitter < (CLOCKWORK_JITTER if on_cpu else STEADY_JITTER):
        return Noise(max(STEADY, learned), steady=calm, follows_machine=False)
    if on_cpu and jitter < STEADY_JITTER:
        return Noise(max(CPU_LAYOUT, learned), steady=calm)
    if len(entry.runs_s) < RUNS_TO_LEARN:
        probed = anchor.probes_s and all(reading.probes_s for reading in passes)
        return Noise(max(PRIOR if probed else BLIND_PRIOR, learned))
    floor = (CPU_LAYOUT if calm else CPU_NOISY) if on_cpu else 2 * STEADY
    return Noise(max(floor, learned, min(2 * jitter, PRIOR)), steady=calm)


def machine_factor(anchor: Reading, reading: Reading) -> float:
    """How much slower the probes are now than at the baseline: their geometric mean, or 1 without any."""
    logs = [math.log(now / anchor.probes_s[name]) for name, now in reading.probes_s.items() if name in anchor.probes_s]
    return math.exp(sum(logs) / len(logs)) if logs else 1.0


def clock_factor(anchor: Reading, reading: Reading) -> float:
    before, now = anchor.probes_s.get("clock"), reading.probes_s.get("clock")
    return now / before if before and now else 1.0


def _jitter(reading: Reading) -> float:
    return 1.0 if reading.jitter is None else reading.jitter


def _sleeps(reading: Reading) -> bool:
    return reading.cpu_share is not None and reading.cpu_share < SLEEPING_SHARE


def ratio_at_worst(entry: Entry, passes: Sequence[Reading], reading: Reading) -> float:
    """What a pass would have read against the anchor, had the machine been no faster than it was then."""
    factor = machine_factor(entry.anchor, reading) ** estimate(entry, passes).follows_machine
    return float(reading.median_s / entry.anchor.median_s / min(factor, 1))
