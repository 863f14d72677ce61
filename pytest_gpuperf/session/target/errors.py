"""Whether an error is of a kind that a zero in place of a value can cause."""

import re
import traceback

import pytest
import torch

from ...devices.targets.answers import ANSWERS
from ...errors import first_line
from .statements import FIXTURES

_FROM_ANY_VALUE = (AssertionError, ArithmeticError, IndexError, ValueError, pytest.fail.Exception)
_OF_FORM = re.compile(r"^gpuperf: (?!a call made)|values for attribute '|Dimension out of range")
_A_ZERO = re.compile(r"(?<!dimension )(?<!dim )(?<!\.)\b0\b(?!\.\S)|empty|non-zero")
_MEASURING = ("pytest_gpuperf.session.request", "pytest_gpuperf.session.fixture")


def may_be_due_to_values(error: BaseException, *, looks_at_values: bool) -> bool:
    """A statement that looks only at shapes can still meet one that a zero has decided."""
    text = first_line(error)
    if ANSWERS.is_endless():
        return True
    if isinstance(error, torch.OutOfMemoryError) or _OF_FORM.search(text):
        return False
    if isinstance(error, (RuntimeError, KeyError)):
        *_, (frame, line) = traceback.walk_tb(error.__traceback__)
        return (frame.f_code, line) == ANSWERS.last_asked or bool(_A_ZERO.search(text))
    return isinstance(error, _FROM_ANY_VALUE) and (looks_at_values or bool(_A_ZERO.search(text)))


def loses_a_measurement(error: BaseException) -> bool:
    """It has come out of one, or out of a helper that may have had more to make."""
    _, *deeper = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(each.f_globals.get("__name__") in _MEASURING or FIXTURES & {*each.f_code.co_varnames} for each in deeper)
