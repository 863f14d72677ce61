"""Holding a function to another of the same test: its ``reference``, or its ``versus``."""

import contextlib
from collections.abc import Iterator, Mapping

import torch

from ..notes import note
from ..records import Note
from ..timing.backward import Backward
from . import agreement
from .both import Both, Calls, Wrong
from .effects import Effects
from .replay import set_up
from .rules import SCALED

__tracebackhide__ = True
REFERENCE, VERSUS = "the reference", "versus"
_SCRATCH = "an argument that is only scratch space can be left out with ignore="


def first(both: Both) -> None:
    """Makes the function's first call, and no other unless it is a loss's backward pass."""
    with _calls(both) as calls:
        outcome = calls.hold()
        _refuse(both, calls, outcome.wrong)
        if outcome.is_blind and both.other == REFERENCE and not calls.judge.is_in_step:
            raise Wrong(f"gpuperf: nothing can be compared: {_why_blind(both, calls.expected)}")
        both.has_agreed = True
        if isinstance(both.subject, Backward) and both.subject.has_loss:
            _refuse(both, calls, calls.hold(SCALED).wrong, f" when the loss's own gradient is {SCALED.of_a_loss}")


def again(both: Both) -> list[Note]:
    """After the timed calls. Returns what there is to say of either check."""
    with _calls(both) as calls:
        _refuse(both, calls, calls.hold().wrong, " after the timed calls, though not before" * both.has_agreed)
        _refuse(both, calls, calls.judge.on_fresh_values(calls.expected), f" {agreement.REMEMBERED}")
    return both.notes


@contextlib.contextmanager
def _calls(both: Both) -> Iterator[Calls]:
    both.subject.take_turn()
    set_up(both.subject)
    calls = Calls(both)
    with contextlib.closing(calls.replay):
        yield calls


def _refuse(both: Both, calls: Calls, wrong: Mapping[str, str], when: str = "") -> None:
    if not wrong:
        return
    if both.other == VERSUS and agreement.differ_by_chance(calls.actual, calls.expected):
        text = "it and versus draw other random numbers, so only the sizes of their results were compared"
        both.notes.append(note("not-checked", text))
        return
    lines = agreement.listed(wrong)
    if wrong.keys() & (calls.actual.written.keys() - calls.expected.written.keys()):
        lines.append(_SCRATCH)
    cost = ", so its speedup does not count" if both.other == VERSUS else ""
    raise Wrong(f"gpuperf: {both.name} differs from {both.other}{when}{cost}. " + "\n  ".join(lines))


def _why_blind(both: Both, expected: Effects) -> str:
    if any(isinstance(each, torch.Tensor) and each.numel() for each in expected.returned.values()):
        what = "all that the reference gives is zero, not finite or lost in its rounding"
        return f"{what}, so zeros would pass; give it other inputs"
    what = f"the reference returns no values, and changes nothing that {both.name} can reach"
    return f"{what}; have both return their results"
