"""Parsers for setting values. Each takes text or a Python value, and raises ``ValueError`` with the valid form."""

import contextlib
import math
import numbers
import os
import re
from collections.abc import Callable, Sequence
from datetime import timedelta

from .errors import suggest

VERDICTS = ("slower", "inconclusive", "incomparable", "new", "faster", "unchanged")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1.0}

COMMIT = re.compile(r"[0-9a-f]{7,64}")


def number(value: object, form: str = "a number") -> float:
    if isinstance(value, (str, numbers.Real)) and not isinstance(value, bool):
        with contextlib.suppress(ValueError, OverflowError):
            if math.isfinite(parsed := float(value)):
                return parsed
    raise ValueError(f"expected {form}")


def positive(value: object) -> float:
    if (parsed := number(value, "a number above 0")) <= 0:
        raise ValueError("expected a number above 0")
    return parsed


def not_negative(value: object) -> float:
    if (parsed := number(value, "a number of 0 or more")) < 0:
        raise ValueError("expected a number of 0 or more")
    return parsed


def milliseconds(*, zero: bool) -> Callable[[object], float]:
    form = f"milliseconds as a plain number{'' if zero else ' above 0'}, such as 25"

    def parse(value: object) -> float:
        parsed = number(value, form)
        if parsed < 0 or (parsed == 0 and not zero):
            raise ValueError(f"expected {form}")
        return parsed

    return parse


def count(*, least: int) -> Callable[[object], int]:
    form = f"a whole number of {least} or more"

    def parse(value: object) -> int:
        parsed = number(value, form)
        if parsed < least or not parsed.is_integer():
            raise ValueError(f"expected {form}")
        return int(parsed)

    return parse


def fraction(value: object) -> float:
    form = "a percentage such as 2.5%, or a fraction such as 0.025"
    percent = isinstance(value, str) and value.strip().endswith("%")
    parsed = number(str(value).strip()[:-1] if percent else value, form)
    if parsed < 0:
        raise ValueError(f"it cannot be negative; expected {form}")
    if not percent and parsed >= 1:
        raise ValueError(f"that is ambiguous; write {parsed:g}% or {parsed / 100:g}")
    return parsed / 100 if percent else parsed


def probability(value: object) -> float:
    form = "a probability above 0 and up to 1, such as 0.1 or 10%"
    percent = isinstance(value, str) and value.strip().endswith("%")
    parsed = number(str(value).strip()[:-1], form) / 100 if percent else number(value, form)
    if not 0 < parsed <= 1:
        raise ValueError(f"expected {form}")
    return parsed


def duration(value: object) -> float:
    """Return seconds. The unit is required, because a bare number could be any of four."""
    form = "a time above 0 with its unit (ns, us, ms or s), such as 500us"
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif match := re.fullmatch(rf"(.+?)\s*({'|'.join(_SECONDS)})", str(value).strip()):
        seconds = number(match[1], form) * _SECONDS[match[2]]
    else:
        seconds = 0.0
    if seconds <= 0:
        raise ValueError(f"expected {form}")
    return seconds


def text(value: object) -> str:
    if not isinstance(value, (str, os.PathLike)) or not str(value).strip():
        raise ValueError("expected some text")
    return str(value).strip()


def choice(*choices: str) -> Callable[[object], str]:
    def parse(value: object) -> str:
        if value not in choices:
            raise ValueError(suggest(str(value), choices))
        return str(value)

    return parse


def file_name(value: object) -> str:
    """Accept only text that is one portable file name, since it becomes one."""
    if not re.fullmatch(r"\w[\w.+=@-]{0,99}", str(value)):
        tidy = re.sub(r"[^\w.+=@-]+", "-", str(value)).strip(".+=@-")[:100] or "nightly"
        raise ValueError(f"it names a file, so use up to 100 letters, digits and . _ - + = @, such as {tidy!r}")
    return str(value)


def commit(value: object) -> str:
    if not COMMIT.fullmatch(found := text(value).strip().lower()):
        raise ValueError("give its id, of 7 to 64 hexadecimal digits")
    return found


def verdicts(value: object, others: Sequence[str] = ()) -> frozenset[str]:
    names, known = _names(value), [*VERDICTS, "none", *others]
    if names == {"none"}:
        return frozenset()
    if not names or "none" in names:
        raise ValueError("expected verdicts such as slower,inconclusive, or none alone")
    for name in sorted(names.difference(known)):
        what = "a verdict or a note" if others else "a verdict"
        raise ValueError(f"{name!r} is not {what}; {suggest(name, known)}")
    return frozenset(names)


def failures(value: object) -> frozenset[str]:
    from .notes import NOT_JUDGED, NOTES, RETIRED
    from .records import EXCUSED

    known = ["unmeasured", "gone", *EXCUSED, *NOT_JUDGED, *NOTES]
    for name in sorted(_names(value).difference(known).intersection(RETIRED)):
        instead = "" if RETIRED[name] in known else ", which is judged, so name its verdict"
        raise ValueError(f"{name!r} is retired; its successor is {RETIRED[name]!r}{instead}")
    return verdicts(value, known)


def _names(value: object) -> set[str]:
    parts = value if isinstance(value, (list, tuple, set, frozenset)) else str(value).split(",")
    return {str(part).strip() for part in parts} - {""}


def variables(value: object) -> tuple[str, ...]:
    names = tuple(text(value).replace(",", " ").split())
    if not all(name.isidentifier() for name in names):
        raise ValueError("expected names of environment variables, separated by commas")
    return names


def folders(value: object) -> tuple[str, ...]:
    return tuple(os.path.expanduser(each.strip()) for each in re.split(r"[,\n]", text(value)) if each.strip())
