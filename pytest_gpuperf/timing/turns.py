"""Two contestants taking turns."""

import random
from collections.abc import Callable

from .. import clock
from ..gate.paired import Round

__tracebackhide__ = True
_ORDER = random.Random()  # Our own, so that the user's seed neither steers it nor is moved by it.


def take_round(old: Callable[[], float], new: Callable[[], float]) -> Round:
    """One turn each, in random order, so that nothing periodic can favour a side."""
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
    rounds, began = list[Round](), clock.now()
    while not done(rounds, clock.now() - began):
        rounds.append(take_round(old, new))
        between()
    return rounds
