"""Two contestants taking turns."""

from __future__ import annotations

import random
from collections.abc import Callable

from ..gate.paired import Round
from . import clock

_ORDER = random.Random()  # Our own, so that the user's seed neither steers it nor is moved by it.


def take_round(old: Callable[[], float], new: Callable[[], float]) -> Round:
    """One turn each, in random order, so that nothing periodic can favour a side."""
    __tracebackhide__ = True
    if _ORDER.random() < 0.5:
        return Round(old(), new())
    new_s = new()
    return Round(old(), new_s)


def take_rounds(
    old: Callable[[], float],
    new: Callable[[], float],
    done: Callable[[list[Round], float], bool],
    between: Callable[[], None] = lambda: None,
) -> list[Round]:
    """Take rounds until ``done``, which is given them and the seconds so far."""
    __tracebackhide__ = True
    rounds, began = list[Round](), clock.now()
    while not done(rounds, clock.now() - began):
        rounds.append(take_round(old, new))
        between()
    return rounds
