"""How far a median of device time moves from one process to the next. The jitter inside a run does not show that.

The constants come from the largest moves between processes on an H200; ``benchmarks/gpu_replay.py`` fits them.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .. import stats
from ..records import LAUNCHES_IN_PROBE, Entry, Launch, Reading, Workload
from . import launches

FIRST_S = 0.3e-6
"""The events around one launch. With its ``EACH_S``, this also covers the worst bias that a race has shown."""
SECOND_S = 0.8e-6
"""The gap between two kernels that depend on each other can have two quite different lengths."""
EACH_S = 0.18e-6
EACH_PROBED_S = 0.13e-6
"""What is left of each launch's share once the probe has been allowed for, or where events time no launch."""
RANKS_APART_S = 30e-6
"""How differently ranks may leave their barrier, which the first spends in its collective. It is not from a card."""
HOLDS_APART = 0.02
"""Of the launch time. Each card holds for twice that, by a clock of its own."""
RELATIVE = 0.048
PRIOR_RUNS = 4
"""How many recorded runs it takes to count for as much as ``RELATIVE``."""
SIGMAS = 5
UNKNOWN_JITTER = 0.2
"""For one or two samples. Jitter only widens what it takes to fail; it never makes a suspect."""
SHORTEST_KERNEL_S, QUICKEST_LAUNCH_S = 2.5e-6, 5e-6
USUAL_LAUNCHES = 4


class Noise(NamedTuple):
    fixed_s: float
    """No change under this can be told from a process's bias, however it is measured."""
    relative_s: float

    @property
    def total_s(self) -> float:
        return math.hypot(*self)


def is_device_time(*readings: Reading) -> bool:
    """Only a timer that leaves the host out has the GPU's probes without the host's."""
    return all("clock" in each.probes_s and "python" not in each.probes_s for each in readings)


def most_launches(median_s: float, host_s: float | None) -> int:
    """For when a trace has failed. That must make no verdict harsher."""
    return max(1, int(min(median_s / SHORTEST_KERNEL_S, (host_s or math.inf) / QUICKEST_LAUNCH_S)))


def launch_count(entry: Entry, traced: Sequence[Launch] | None) -> int:
    """``traced`` is what it launches now, or None if no trace was tried."""
    baseline = entry.baseline
    most = most_launches(baseline.median_s, baseline.host_s)
    return launches.count(baseline.launches or traced or ()) or (min(most, USUAL_LAUNCHES) if traced is None else most)


def fixed_s(workload: Workload, count: int, *, probed: bool = False) -> float:
    apart_s = RANKS_APART_S * ((workload.world_size or 1) > 1)
    if workload.method == "profiler":
        return EACH_PROBED_S + apart_s
    if workload.method == "graph" and workload.l2 == "warm":
        return EACH_PROBED_S * count
    return apart_s + FIRST_S + SECOND_S * (count > 1) + count * (EACH_PROBED_S if probed else EACH_S)


def estimate(entry: Entry, readings: Sequence[Reading], traced: Sequence[Launch] | None = None) -> Noise:
    baseline, runs = entry.baseline, len(entry.runs_s) - 1
    probed = bool(baseline.launches or traced) and all("launches" in each.probes_s for each in (baseline, *readings))
    fixed = fixed_s(entry.workload, launch_count(entry, traced), probed=probed)
    fixed += (
        HOLDS_APART
        * (baseline.host_s or 0.0)
        * ((entry.workload.world_size or 1) > 1 and entry.workload.method == "events")
    )
    variance = RELATIVE**2
    if (seen := stats.spread(entry.runs_s)) is not None:
        learned = max(0.0, (SIGMAS * seen) ** 2 - (fixed / baseline.median_s) ** 2)
        variance = (PRIOR_RUNS * variance + runs * learned) / (PRIOR_RUNS + runs)
    jitter = max(UNKNOWN_JITTER if each.jitter is None else each.jitter for each in (baseline, *readings))
    return Noise(fixed, math.sqrt(variance + jitter**2) * baseline.median_s)


def unbiased_s(entry: Entry, reading: Reading, traced: Sequence[Launch] | None) -> float:
    """The reading as the baseline's process would have taken it. The bias lies in the gap before each launch."""
    before, now = entry.baseline.probes_s.get("launches"), reading.probes_s.get("launches")
    if not (before and now and entry.workload.method == "events"):
        return reading.median_s
    count = launches.count(entry.baseline.launches or traced or ())
    bias_s, limit_s = count * (now - before) / LAUNCHES_IN_PROBE, count * EACH_S
    return reading.median_s - max(-limit_s, min(bias_s, limit_s))  # A disturbed probe must hide nothing.
