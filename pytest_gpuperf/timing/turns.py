"""Two contestants taking turns."""

import random
from collections.abc import Callable, Sequence

from .. import clock
from ..gate.rounds import IsOver, Round
from .lockstep import Lockstep

__tracebackhide__ = True
_ORDER = random.Random()  # Our own, so that the user's seed neither steers it nor is moved by it.
_ALONE = Lockstep()
Turn = Callable[[], Sequence[float]]


def take_rounds(
    old: Turn, new: Turn, is_over: IsOver, between: Callable[[], None] = lambda: None, lockstep: Lockstep = _ALONE
) -> list[Round]:
    """One turn each in every round, in random order, so that nothing periodic can favour a side."""
    rounds: list[Round] = []
    began = clock.now()
    while not lockstep.lead(is_over(rounds, clock.now() - began)):
        if lockstep.lead(_ORDER.random() < 0.5):
            rounds.append(Round(old_s=old(), new_s=new()))
        else:
            rounds.append(Round(new_s=new(), old_s=old()))
        between()
    return rounds
