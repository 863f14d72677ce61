"""The errors that users are meant to read."""

import re
import traceback
from collections.abc import Iterable
from types import TracebackType


class GpuperfError(Exception):
    """Bad input, or something that cannot be measured. The message names the cause and the fix."""


class NoRace(Exception):
    """Another process could not bear witness. The message says why, and what would allow it."""


class MissingTest(NoRace):
    pass


class OtherWorkload(NoRace):
    pass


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


def redacted(text: str, url: str = "") -> str:
    """Take the credentials out of any URL in ``text``, and those of ``url`` wherever they appear."""
    text = re.sub(r"(?<=://)((?<!ssh://)|(?=[^/\s@]*:))[^/\s]*@", "", text)  # An ssh user name is no secret.
    text = re.sub(r"(://[^\s?'\"]*)\?[^\s'\"]*", r"\1", text)
    secrets = re.search(r"://(?:[^/:@]*:)?([^/]{4,})@", url)
    return text.replace(secrets[1], "***") if secrets else text


def drop_locals(tb: TracebackType) -> None:
    """pytest keeps a traceback, and with it every tensor of the test that raised."""
    traceback.clear_frames(tb)
    for frame, _line in traceback.walk_tb(tb):
        _ = frame.f_locals  # Before Python 3.13 this is a copy, emptied only by asking again.
