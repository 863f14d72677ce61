"""Judging two things that were timed in turns. Noise hits both alike, so each round's ratio is what counts."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from .. import stats

Z = 2.3
"""Wider than 95%, because the interval is looked at after every round."""
MIN_ROUNDS = 12
FEWEST_ROUNDS = 7
"""With this many, all on one side of a limit, chance is below 1%."""


class Round(NamedTuple):
    old_s: float
    new_s: float


class Estimate(NamedTuple):
    """New over old."""

    ratio: float
    low: float
    high: float
    old_s: float

    @property
    def new_s(self) -> float:
        return self.old_s * self.ratio


def enough(rounds: Sequence[Round], elapsed: float) -> bool:
    """Whether there are enough rounds to look at the interval. Slow benchmarks get fewer."""
    return len(rounds) >= (MIN_ROUNDS if elapsed < 1 else FEWEST_ROUNDS)


def estimate(rounds: Sequence[Round]) -> Estimate:
    logs = [math.log(new_s / old_s) for old_s, new_s in rounds]
    low, high = stats.median_interval(logs, Z)
    old_s = stats.median([old_s for old_s, _ in rounds])
    return Estimate(math.exp(stats.median(logs)), math.exp(low), math.exp(high), old_s)
