"""Making one measurement of those that ranks took in step."""

from collections.abc import Iterable

from ..records import Note
from .lockstep import Lockstep, Number


def notes(lockstep: Lockstep, own: Iterable[Note]) -> list[Note]:
    return lockstep.notes(own)


def most(lockstep: Lockstep, figure: Number | None) -> Number | None:
    return max((each for each in lockstep.share(figure) if each is not None), default=None)
