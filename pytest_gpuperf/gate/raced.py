"""Judging a race. A heat is one run of the test in one pair of processes.

Each process, and each allocation of the inputs, has a small bias of its own that no number of rounds removes. So one
heat can acquit only well inside the tolerance, and nothing is convicted unless both pairs of processes agree.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from . import paired, stats
from .judgement import Judgement
from .paired import Round

PAIRS = 2
MAX_HEATS = 8
THREADED_HEATS = 7
HEAT_S = 0.4
MAX_ROUNDS = 60


class Heat(NamedTuple):
    pair: int
    rounds: list[Round]

    @property
    def estimate(self) -> paired.Estimate:
        return paired.estimate(self.rounds)


def heat_is_over(rounds: Sequence[Round], elapsed: float, tolerance: float) -> bool:
    if not paired.enough(rounds, elapsed):
        return False
    found = paired.estimate(rounds)
    return _acquits(found, tolerance) or found.low > 1 + tolerance or elapsed >= HEAT_S or len(rounds) >= MAX_ROUNDS


def _acquits(found: paired.Estimate, tolerance: float) -> bool:
    return found.high <= 1 + tolerance and found.ratio <= 1 + tolerance / 2


def judge(heats: Sequence[Heat], tolerance: float, *, threaded: bool = False) -> Judgement | None:
    """Return None while another heat could settle it. ``threaded`` is a CPU benchmark with several threads."""
    allowed = 1 + tolerance
    pooled = paired.estimate([each for heat in heats for each in heat.rounds])
    ratios = [heat.estimate.ratio for heat in heats]
    by_pair = [
        stats.median([ratio for heat, ratio in zip(heats, ratios, strict=True) if heat.pair == pair])
        for pair in sorted({heat.pair for heat in heats})
    ]

    def conclude(reason: str, detail: str = "") -> Judgement:
        return Judgement(reason, detail, pooled.old_s, pooled.new_s, (pooled.low, pooled.high))

    if len(by_pair) < PAIRS:
        return conclude("race-level") if _acquits(pooled, tolerance) and pooled.high >= 1 / allowed else None
    # Where a process's threads happen to run biases a whole heat by far more, so nearly all heats must agree.
    slower, faster = sum(ratio > allowed for ratio in ratios), sum(ratio < 1 / allowed for ratio in ratios)
    needed = THREADED_HEATS if threaded else 0
    if min(by_pair) > allowed and pooled.low > allowed and slower >= needed:
        return conclude("race-lost")
    if max(by_pair) < 1 / allowed and pooled.high < 1 / allowed:
        if faster >= needed:
            return conclude("race-won")
        if len(heats) < MAX_HEATS:
            return None
    if max(by_pair) <= allowed and pooled.high <= allowed:
        return conclude("race-level")
    if len(heats) < MAX_HEATS:
        return None
    if min(by_pair) <= allowed < max(by_pair) and math.log(max(by_pair) / min(by_pair)) > tolerance:
        changes = " and ".join(f"{ratio - 1:+.1%}" for ratio in by_pair)
        return conclude("races-disagree", f"two pairs of processes disagree, {changes}")
    return conclude("race-undecided", "too close to the limit to call")
