"""Two things that were timed in turns. Noise hits both alike, so each round's ratio is what counts."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .. import stats
from .estimate import Estimate

Z = 2.3
"""Wider than 95%, because the interval is looked at after every round."""
MIN_ROUNDS = 12
FEWEST_ROUNDS = 7
"""With this many, all on one side of a limit, chance is below 1%."""
ROUNDS_IN_BLOCK = 4
MEANS_STRAY = 1.15
"""How far the ratio of means can lie above that of medians through disturbances alone."""


class Round(NamedTuple):
    """The samples of one turn of each side."""

    old_s: Sequence[float]
    new_s: Sequence[float]


IsOver = Callable[[Sequence[Round], float], bool]
"""Given the rounds and the seconds so far."""


def enough(rounds: Sequence[Round], elapsed: float) -> bool:
    """Whether there are enough rounds to look at the interval. Slow benchmarks get fewer."""
    return len(rounds) >= (MIN_ROUNDS if elapsed < 1 else FEWEST_ROUNDS)


def old_s(rounds: Sequence[Round]) -> float:
    return stats.median([stats.median(each.old_s) for each in rounds])


def estimate(rounds: Sequence[Round]) -> Estimate:
    """By medians, unless the means show throughout that some of the calls are much slower."""
    logs = [math.log(stats.median(each.new_s) / stats.median(each.old_s)) for each in rounds]
    low, high = stats.median_interval(logs, Z)
    by_medians = Estimate(math.exp(stats.median(logs)), math.exp(low), math.exp(high))
    means = [_ratio_of_means(block) for block in stats.blocks(rounds, ROUNDS_IN_BLOCK)]
    if min(means) > max(MEANS_STRAY * by_medians.ratio, 1):
        return Estimate(stats.median(means), min(means), max(means))
    return by_medians


def _ratio_of_means(rounds: Sequence[Round]) -> float:
    old = statistics.fmean(seconds for each in rounds for seconds in each.old_s)
    new = statistics.fmean(seconds for each in rounds for seconds in each.new_s)
    return new / old
