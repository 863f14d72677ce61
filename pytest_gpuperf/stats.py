"""Order statistics on plain floats."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from .records import Reading, Result

IQR_PER_SIGMA = 1.349
SAMPLES_IN_BLOCK = 6
MOST_BLOCKS = 3
T = TypeVar("T")
Probes = Mapping[str, float]


def quantile(values: Sequence[float], share: float) -> float:
    ordered = sorted(values)
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def median(values: Sequence[float]) -> float:
    return quantile(values, 0.5)


def median_interval(values: Sequence[float], z: float = 1.96) -> tuple[float, float]:
    """A distribution-free confidence interval for the median; with very few values, their whole range."""
    ordered = sorted(values)
    skip = max(0, math.floor((len(ordered) - 1 - z * math.sqrt(len(ordered))) / 2))
    return ordered[skip], ordered[-1 - skip]


def jitter(values: Sequence[float]) -> float | None:
    if len(values) < 3:
        return None
    return (quantile(values, 0.75) - quantile(values, 0.25)) / IQR_PER_SIGMA / median(values)


def spread(runs_s: Sequence[float]) -> float | None:
    """Between-run standard deviation, from successive differences so that drift and steps do not count as noise."""
    steps = [abs(math.log(after / before)) for before, after in itertools.pairwise(runs_s)]
    return quantile(steps, 0.75) / 1.627 if len(steps) >= 2 else None


def summarise(samples: Sequence[float], probes_s: Probes | None = None, cpu_share: float | None = None) -> Reading:
    """``samples`` are in the order in which they were taken."""
    ordered = sorted(samples)
    return Reading(
        median_s=median(ordered),
        low_s=quantile(ordered, 0.1),
        mean_s=min(sum(block) / len(block) for block in blocks(samples, SAMPLES_IN_BLOCK)),
        jitter=jitter(ordered),
        cpu_share=cpu_share,
        probes_s=probes_s or {},
    )


def blocks(values: Sequence[T], fewest: int) -> list[Sequence[T]]:
    """Up to three stretches. A disturbance seldom reaches them all, and a fault of every few calls does."""
    count = max(1, min(len(values) // fewest, MOST_BLOCKS))
    return [values[len(values) * place // count : len(values) * (place + 1) // count] for place in range(count)]


def quickest(readings: Sequence[Reading]) -> Reading:
    """The best of each figure, since a disturbance only adds time and scatter."""
    first = readings[0]
    return Reading(
        median_s=min(each.median_s for each in readings),
        low_s=_least(each.low_s for each in readings),
        mean_s=_least(each.mean_s for each in readings),
        jitter=_least(each.jitter for each in readings),
        cpu_share=first.cpu_share and max(each.cpu_share or 0.0 for each in readings),
        probes_s={name: min(each.probes_s.get(name, math.inf) for each in readings) for name in first.probes_s},
    )


def _least(values: Iterable[float | None]) -> float | None:
    return min((each for each in values if each is not None), default=None)


def reading_of(result: Result) -> Reading:
    if result.best:
        return result.best
    if result.samples_s:
        return summarise(result.samples_s, result.probes_s, result.cpu_share)
    return Reading(median_s=result.time_s, jitter=result.jitter, cpu_share=result.cpu_share, probes_s=result.probes_s)


def rounded(value: float, digits: int = 5) -> float:
    return float(f"{value:.{digits}g}")
