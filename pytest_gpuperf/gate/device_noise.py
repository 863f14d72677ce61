"""How far a median of device time moves from one process to the next. The jitter inside a run does not show that.

The constants come from the largest moves between processes on an H200; ``benchmarks/gpu_replay.py`` fits them.
"""

import math
from collections.abc import Sequence

from .. import stats
from ..records import Entry, Launch, Reading, Workload
from . import launches
from .case import Case

FIRST_S = 0.3e-6
"""The events around one launch. With its ``EACH_S``, this also covers the worst bias that a race has shown."""
SECOND_S = 0.8e-6
"""The gap between two kernels that depend on each other can have two quite different lengths."""
EACH_S = 0.18e-6
EACH_UNTIMED_S = 0.13e-6
"""Each launch's share where events time no launch."""
RANKS_APART_S = 30e-6
"""How differently ranks may leave their barrier, which the first spends in its collective. It is not from a card."""
HOLDS_APART = 0.02
"""Of the launch time. Each card holds for twice that, by a clock of its own."""
RELATIVE = 0.048
PRIOR_RUNS = 4
"""How many recorded runs it takes to count for as much as ``RELATIVE``."""
SIGMAS = 5
UNKNOWN_JITTER = 0.2
"""For one or two samples."""
SHORTEST_KERNEL_S = 2.5e-6
QUICKEST_LAUNCH_S = 5e-6
USUAL_LAUNCHES = 4


def is_device_time(*readings: Reading) -> bool:
    """Only a timer that leaves the host out has the GPU's probes without the host's."""
    return all("clock" in each.probes_s and "python" not in each.probes_s for each in readings)


def bias_s(entry: Entry, traced: Sequence[Launch] | None) -> float:
    """No change under this can be told from a process's bias. ``traced`` is as ``Lab.launches``."""
    baseline, workload = entry.baseline, entry.workload
    count = _launch_count(baseline.launches or traced, baseline.median_s, baseline.host_s)
    seconds = _bias_s(workload, count)
    if (workload.world_size or 1) > 1:
        seconds += RANKS_APART_S + HOLDS_APART * (baseline.host_s or 0.0)
    return seconds


def race_bias_s(case: Case, traced: Sequence[Launch] | None, old_s: float) -> float:
    if case.entry:
        return bias_s(case.entry, traced)
    return _bias_s(case.workload, _launch_count(traced or (), old_s, case.host_s))


def total(entry: Entry, reading: Reading, traced: Sequence[Launch] | None) -> float:
    """The bias, and the part that grows with the time, as a share of the baseline."""
    baseline, runs = entry.baseline, len(entry.runs_s) - 1
    fixed = bias_s(entry, traced) / baseline.median_s
    variance = RELATIVE**2
    if (seen := stats.spread(entry.runs_s)) is not None:
        learned = max(0.0, (SIGMAS * seen) ** 2 - fixed**2)
        variance = (PRIOR_RUNS * variance + runs * learned) / (PRIOR_RUNS + runs)
    jitter = max(UNKNOWN_JITTER if each.jitter is None else each.jitter for each in (baseline, reading))
    return math.sqrt(fixed**2 + variance + jitter**2)


def _launch_count(traced: Sequence[Launch] | None, median_s: float, host_s: float | None) -> int:
    """A trace that has failed must make no verdict harsher, so it stands for as many launches as could fit."""
    if traced:
        return launches.count(traced)
    most = max(1, int(min(median_s / SHORTEST_KERNEL_S, (host_s or math.inf) / QUICKEST_LAUNCH_S)))
    return min(most, USUAL_LAUNCHES) if traced is None else most


def _bias_s(workload: Workload, count: int) -> float:
    if workload.method == "profiler":
        return EACH_UNTIMED_S
    if workload.method == "graph" and workload.l2 == "warm":
        return EACH_UNTIMED_S * count
    return FIRST_S + (SECOND_S if count > 1 else 0.0) + EACH_S * count
