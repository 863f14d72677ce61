"""Deciding with the other ranks. Whatever changes the number of calls must be agreed: one more would hang them all."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TypeVar

from ..records import Note, RankTime, Reading

T = TypeVar("T")
Number = TypeVar("Number", int, float)
Lock = Callable[[], AbstractContextManager[tuple[Note, ...]]]


class BeginAgain(Exception):
    """The function communicated only after several calls, which the ranks had made at their own pace."""


class Lockstep:
    """This base class is a process by itself."""

    members: Sequence[int] = (0,)
    """The ranks that measure in step. The first of them leads."""
    world_size: int | None = None
    backend: str | None = None
    """These two are known once the function has communicated."""
    leads = True
    in_group = False
    """This process is in a process group with others, whether or not the function uses it."""
    waited_s = 0.0
    """For the others, inside the first call."""

    @property
    def active(self) -> bool:
        return len(self.members) > 1

    @property
    def needs_others(self) -> bool:
        """Whether a helper process that ran the test would wait in vain for other ranks."""
        return False

    def having_device(self, lock: Lock) -> AbstractContextManager[tuple[Note, ...]]:
        return lock()

    def share(self, value: T) -> list[T]:
        """Every member's value, once all have given theirs. It travels as JSON."""
        return [value]

    def start(self) -> None:
        """Return at the same moment on every member."""

    def before_sample(self) -> None:
        """Stop watching a function that is known to communicate."""

    def turn_of(self, subject: object) -> None:
        """Whatever is communicated from now on is this subject's, or with None its setup's."""

    def bus_factor(self, subject: object) -> float | None:
        """What turns a call's bandwidth into that of the links, if it makes one kind of collective."""
        return None

    def slowest(
        self, samples: Sequence[float], reading: Reading
    ) -> tuple[tuple[float, ...], Reading, tuple[RankTime, ...]]:
        """The slowest member's samples and reading, and each member's median."""
        return tuple(samples), reading, ()

    def notes(self, own: Iterable[Note]) -> list[Note]:
        """Those of all members."""
        return list(own)

    def all(self, flag: object) -> bool:
        return all(self.share(bool(flag)))

    def any(self, flag: object) -> bool:
        return any(self.share(bool(flag)))

    def least(self, number: Number) -> Number:
        return min(self.share(number))

    def most(self, number: Number) -> Number:
        return max(self.share(number))

    def most_known(self, figure: Number | None) -> Number | None:
        return max((each for each in self.share(figure) if each is not None), default=None)

    def lead(self, value: T) -> T:
        return self.share(value)[0]
