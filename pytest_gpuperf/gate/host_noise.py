"""How far a time that includes the host's can move between runs, with no change to the code."""

import math

from .. import stats
from ..records import Entry, Reading

# Each is a range over which something goes smoothly from nothing to all.
UNREST_ON_CPU = (0.002, 0.006)
"""A timed spin's samples agree within 0.2%, and those of a CPU kernel, which follows the machine, seldom in 0.6%."""
UNREST_ELSEWHERE = (0.005, 0.02)
AWAKE = (0.1, 0.4)
"""The share of its time that a function computes."""

STEADY = 0.01
USUAL = 0.12
"""What the quickest calls of two calm processes seldom differ by, if the function follows the machine."""
WIDEST = 0.5
WIDEST_WITHOUT_PROBES = 0.9
RUNS_TO_LEARN = 5
SIGMAS = 4


def follows_machine(entry: Entry, reading: Reading) -> float:
    """From 0 for a function that keeps its own time, as a sleep or a timed spin does, to 1 for a CPU kernel."""
    both = (entry.baseline, reading)
    share = max(1.0 if each.cpu_share is None else each.cpu_share for each in both)
    unrest = UNREST_ELSEWHERE if entry.workload.threads is None else UNREST_ON_CPU
    awake = 1.0 if _waits_for_ranks(entry) else _ramp(share, *AWAKE)
    return awake * _ramp(max(map(_unrest, both)), *unrest)


def usual(entry: Entry, reading: Reading) -> float:
    """Samples that scatter more than that leave their quickest in doubt too."""
    by_kind = STEADY + (USUAL - STEADY) * follows_machine(entry, reading)
    return max(by_kind, _unrest(entry.baseline), _unrest(reading))


def widest(entry: Entry, reading: Reading) -> float:
    """A guess from the samples, until there are recorded runs to learn it from."""
    learned = SIGMAS * (stats.spread(entry.runs_s) or 0.0)
    if len(entry.runs_s) >= RUNS_TO_LEARN:
        return max(STEADY, learned)
    is_probed = entry.baseline.probes_s and reading.probes_s and not _waits_for_ranks(entry)
    prior = WIDEST if is_probed else WIDEST_WITHOUT_PROBES
    return max(STEADY + (prior - STEADY) * follows_machine(entry, reading), learned)


def machine(entry: Entry, reading: Reading) -> float:
    """How much slower the machine is likely to have made it: the geometric mean of the probes."""
    logs = list(map(math.log, _probes(entry.baseline, reading)))
    return math.exp(sum(logs) / len(logs) * follows_machine(entry, reading))


def slowest_probe(entry: Entry, reading: Reading) -> float:
    """A neighbour may double the interpreter's time and leave a copy's alone, and a kernel can be like either."""
    return max(1.0, *_probes(entry.baseline, reading))


def _waits_for_ranks(entry: Entry) -> bool:
    """It then sleeps for as long as the machine keeps the others, which no probe of its own shows."""
    return (entry.workload.world_size or 1) > 1


def _probes(baseline: Reading, reading: Reading) -> list[float]:
    """Each one now, over what it read at the baseline."""
    then = baseline.probes_s
    return [now / then[name] for name, now in reading.probes_s.items() if name in then] or [1.0]


def _ramp(value: float, start: float, end: float) -> float:
    return min(max((value - start) / (end - start), 0.0), 1.0)


def _unrest(reading: Reading) -> float:
    """A disturbance only adds time, so the quicker half of the samples shows the function's own spread."""
    if reading.jitter is None:
        return 1.0
    return min(reading.jitter, reading.median_s / reading.low_s - 1) if reading.low_s else reading.jitter
