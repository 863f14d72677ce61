"""Fresh readings against the numbers stored in a baseline."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .. import stats
from ..records import Entry, Launch, Reading
from . import device_noise, host_noise
from .case import Case
from .estimate import Estimate
from .rounds import MEANS_STRAY

DEVICE_MARGIN = 0.005
"""Device time this far inside the limit needs no further witness."""
MOST_EXCUSED = 1.4
"""Of the probes' slowdown, after a change to the project. One to the environment can slow them by any amount."""


class Comparison(NamedTuple):
    estimate: Estimate
    quickest: float
    """The ratio of the best reading. Every other one is at least this slow."""
    least: float
    """That ratio, less whatever the probes may excuse."""
    usual: float
    """The share by which two undisturbed processes seldom differ."""
    machine: float = 1.0
    """How much of the ratio the probes put down to the machine."""
    resolution: float = 0.0
    """No change under this share can be told from a process's bias, however it is measured."""


def compare(
    case: Case, readings: Sequence[Reading], traced: Sequence[Launch] | None, *, is_accused: bool = True
) -> Comparison:
    """``is_accused`` says that something has changed, and may be what has slowed the probes."""
    assert case.entry is not None
    if device_noise.is_device_time(case.entry.baseline, *readings):
        return _on_device(case, case.entry, readings, traced, is_accused)
    return _on_host(case, case.entry, readings, is_accused)


def ratio(baseline: Reading, reading: Reading) -> float:
    """A disturbance only adds to the host's time, so there the quickest calls are compared.

    Neither they nor a median show a slowdown that hits only some of the calls. The mean does.
    """
    found = by_medians = reading.median_s / baseline.median_s
    if reading.low_s and baseline.low_s and not device_noise.is_device_time(baseline, reading):
        found = reading.low_s / baseline.low_s
    by_means = reading.mean_s / baseline.mean_s if reading.mean_s and baseline.mean_s else by_medians
    return by_means if by_means > max(MEANS_STRAY * found, 1) else found


def _on_host(case: Case, entry: Entry, readings: Sequence[Reading], is_accused: bool) -> Comparison:
    best = stats.quickest(readings)
    found = ratio(entry.baseline, best)
    usual = host_noise.usual(entry, best)
    widest = host_noise.widest(entry, best)
    machine = host_noise.machine(entry, best)
    follows = host_noise.follows_machine(entry, best)
    most_excused = _most_excused(case) ** follows if is_accused else math.inf
    # A kernel on a quiet machine can look like a timed spin, so even that is excused what the probes always read.
    always = host_noise.slowest_probe(entry, best)
    least = found
    for each in readings:
        excused = always * (host_noise.slowest_probe(entry, each) / always) ** follows
        least = min(least, ratio(entry.baseline, each) / min(excused, most_excused))
    estimate = Estimate(found, least / (1 + max(usual, widest)), found * (1 + widest) / min(machine, 1))
    return Comparison(estimate, found, least, usual, machine)


def _on_device(
    case: Case, entry: Entry, readings: Sequence[Reading], traced: Sequence[Launch] | None, is_accused: bool
) -> Comparison:
    baseline, best = entry.baseline, stats.quickest(readings)
    found = stats.median([ratio(baseline, each) for each in readings])
    quickest = ratio(baseline, best)
    noise = device_noise.total(entry, best, traced)
    # Unchanged code never gets this far, and a change that is just within the tolerance seldom does.
    usual = max(noise / 2, noise - case.settings.tolerance)
    # A kernel follows the clock fully, or not at all if it waits for memory. Either may be so.
    clock = best.probes_s["clock"] / baseline.probes_s["clock"]
    least = quickest / min(max(clock, 1), _most_excused(case) if is_accused else math.inf)
    margin = DEVICE_MARGIN if found >= 1 / case.limit else noise
    estimate = Estimate(found, least - usual, found / min(clock, 1) + margin)
    return Comparison(estimate, quickest, least, usual, clock, device_noise.bias_s(entry, traced) / baseline.median_s)


def _most_excused(case: Case) -> float:
    return 1.0 if case.environment else MOST_EXCUSED
