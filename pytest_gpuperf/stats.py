"""Order statistics on plain floats."""

import itertools
import math
from collections.abc import Mapping, Sequence

from .records import Reading, Result

IQR_PER_SIGMA = 1.349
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
    ordered = sorted(samples)
    middle, low, spread = median(ordered), quantile(ordered, 0.1), jitter(ordered)
    return Reading(median_s=middle, low_s=low, jitter=spread, cpu_share=cpu_share, probes_s=probes_s or {})


def reading_of(result: Result) -> Reading:
    if result.samples_s:
        return summarise(result.samples_s, result.probes_s, result.cpu_share)
    return Reading(median_s=result.median_s, jitter=result.jitter, cpu_share=result.cpu_share, probes_s=result.probes_s)


def rounded(value: float, digits: int = 5) -> float:
    return float(f"{value:.{digits}g}")
