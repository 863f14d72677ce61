"""When a race has had enough pairs of processes, and what they say together.

Each process has a bias of its own that no number of rounds removes: on a CPU, up to 60% from the physical pages that
its buffers happen to get. Pairs differ from each other only as processes of one side do, since the machine's speed
cancels within each. So their spread is the measure of that bias, and a change must stand clear of it.
"""

import math
import statistics
from collections.abc import Sequence
from typing import Literal, NamedTuple

from .. import stats
from . import paired
from .evidence import Heat

HEAT_S = 0.4
MAX_ROUNDS = 60
STUDENT = {4: 8.05, 5: 5.95, 6: 5.03}
"""By the number of pairs: how many standard errors equal code exceeds once in 500."""


class Plan(NamedTuple):
    least: int
    """The fewest pairs that can show a change."""
    most: int
    heats: int


ON_DEVICE = Plan(2, 2, 8)
"""A GPU process's bias is known and small, and each process holds a context."""
ON_HOST = Plan(4, 6, 18)
THREADED = Plan(6, 6, 18)


class Estimate(NamedTuple):
    pooled: paired.Estimate
    by_pair: list[float]
    heats: int


def heat_is_over(rounds: Sequence[paired.Round], elapsed: float, tolerance: float) -> bool:
    if not paired.enough(rounds, elapsed):
        return False
    found = paired.estimate(rounds)
    return _acquits(found, tolerance) or found.low > 1 + tolerance or elapsed >= HEAT_S or len(rounds) >= MAX_ROUNDS


def _acquits(found: paired.Estimate, tolerance: float) -> bool:
    """A bias can hide a change too, so one pair clears only what is well inside the tolerance."""
    return found.high <= 1 + tolerance and found.ratio <= 1 + tolerance / 2


def estimate(heats: Sequence[Heat]) -> Estimate:
    ratios = [(heat.pair, paired.estimate(heat.rounds).ratio) for heat in heats]
    by_pair = [stats.median([ratio for of, ratio in ratios if of == pair]) for pair in sorted(dict(ratios))]
    return Estimate(paired.estimate([each for heat in heats for each in heat.rounds]), by_pair, len(heats))


def outcome(
    found: Estimate, tolerance: float, plan: Plan
) -> Literal["level", "slower", "faster", "disagree", "close"] | None:
    pooled, by_pair, allowed = found.pooled, found.by_pair, 1 + tolerance
    if len(by_pair) >= plan.least:
        if pooled.low > allowed and _stands_clear(by_pair, allowed):
            return "slower"
        if pooled.high < 1 / allowed and _stands_clear([1 / ratio for ratio in by_pair], allowed):
            return "faster"
    may_be_a_gain = pooled.high < 1 / allowed and max(by_pair) < 1 and len(by_pair) < plan.most
    if len(by_pair) == 1:
        is_level = _acquits(pooled, tolerance)
    else:
        is_level = pooled.high <= allowed and (max(by_pair) <= allowed or _mostly_level(by_pair, tolerance))
    if is_level and not may_be_a_gain:
        return "level"
    # More heats could at best turn this into a pass, and the benchmarks that get here are the dearest to race.
    is_no_slowdown = len(by_pair) in STUDENT and pooled.ratio <= 1 + tolerance / 2 and not may_be_a_gain
    if found.heats < plan.heats and not is_no_slowdown:
        return None
    return "disagree" if min(by_pair) <= allowed < max(by_pair) and max(by_pair) / min(by_pair) > allowed else "close"


def _stands_clear(by_pair: Sequence[float], allowed: float) -> bool:
    if len(by_pair) not in STUDENT:
        return min(by_pair) > allowed
    logs = list(map(math.log, by_pair))
    error = statistics.stdev(logs) / math.sqrt(len(logs))
    return stats.median(by_pair) > allowed and statistics.fmean(logs) > STUDENT[len(logs)] * error


def _mostly_level(by_pair: Sequence[float], tolerance: float) -> bool:
    return len(by_pair) in STUDENT and stats.median(by_pair) <= 1 + tolerance / 2
