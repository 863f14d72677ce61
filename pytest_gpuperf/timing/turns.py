"""Two contestants taking turns."""

import random
from collections.abc import Callable

from .. import clock
from ..gate.paired import Round
from .lockstep import Lockstep

__tracebackhide__ = True
_ORDER = random.Random()  # Our own, so that the user's seed neither steers it nor is moved by it.
_ALONE = Lockstep()


def take_round(old: Callable[[], float], new: Callable[[], float], lockstep: Lockstep = _ALONE) -> Round:
    """One turn each, in random order, so that nothing periodic can favour a side."""
    if lockstep.lead(_ORDER.random() < 0.5):
        return Round(old(), new())
    new_s = new()
    return Round(old(), new_s)


def take_rounds(
    old: Callable[[], float],
    new: Callable[[], float],
    done: Callable[[list[Round], float], bool],
    between: Callable[[], None] = lambda: None,
    lockstep: Lockstep = _ALONE,
) -> list[Round]:
    """Take rounds until ``done``, which is given them and the seconds so far."""
    rounds, began = list[Round](), clock.now()
    while not lockstep.lead(done(rounds, clock.now() - began)):
        rounds.append(take_round(old, new, lockstep))
        between()
    return rounds
