"""The errors that users are meant to read."""

import traceback
from collections.abc import Iterable
from types import TracebackType

from . import secrets


class GpuperfError(Exception):
    """Bad input, or something that cannot be measured. The message names the cause and the fix."""

    def __init__(self, message: str = "") -> None:
        super().__init__(secrets.masked(message))


class NoRace(Exception):
    """Another process could not bear witness. The message says why, and what would allow it."""


class MissingTest(NoRace):
    pass


class OtherWorkload(NoRace):
    pass


class NoTime(NoRace):
    """The run has spent its time for confirming."""


class NoRoom(NoRace):
    """A helper ran out of memory, perhaps before it had come to the test's own code."""

    def __init__(self, message: str, *, in_setup: bool) -> None:
        super().__init__(message)
        self.in_setup = in_setup


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the choice that ``word`` is most likely a misspelling of."""
    import difflib

    return next(iter(difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)), None)


def suggest(word: str, choices: Iterable[str], most: int = 16) -> str:
    """Return the end of an error message: the nearest choice, or else the list of them."""
    known = list(choices)
    if match := nearest(word, known):
        return f"did you mean {match!r}?"
    return "choose from " + ", ".join(known[:most]) + (", ..." if len(known) > most else "")


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def drop_locals(tb: TracebackType) -> None:
    """pytest keeps a traceback, and with it every tensor of the test that raised."""
    traceback.clear_frames(tb)
    for frame, _line in traceback.walk_tb(tb):
        _ = frame.f_locals  # Before Python 3.13 this is a copy, emptied only by asking again.
