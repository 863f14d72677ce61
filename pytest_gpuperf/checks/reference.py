"""Holding a function's outputs, or its gradients, to those of a reference."""

import dataclasses
import enum
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from ..timing import tensors
from ..timing.backward import Backward
from ..timing.subject import Subject
from . import dice, gradients, state
from .shared import Saved

__tracebackhide__ = True
_RTOL = {torch.bfloat16: 1.6e-2, torch.float16: 1e-3, torch.float32: 1.3e-6}
"""Those of ``assert_close``, which takes both tolerances or neither."""
_LEAST_RTOL = 1e-7
_ATOL = 1e-5
SCALED = 0.5
"""A loss is timed with a gradient of 1, as in training, which would hide a kernel that ignores its gradient."""


class Tolerances(NamedTuple):
    rtol: float | None = None
    atol: float | None = None

    def assert_close(self, actual: Any, expected: Any) -> None:
        rtol, atol = self
        if rtol is not None or atol is not None:
            usual = max((_RTOL.get(each.dtype, _LEAST_RTOL) for each in tensors.of(actual)), default=_LEAST_RTOL)
            rtol = usual if rtol is None else rtol
            atol = _ATOL if atol is None else atol
        widen = rtol is not None  # It takes no tolerance for the 8-bit floats.
        torch.testing.assert_close(_plain(actual, widen), _plain(expected, widen), rtol=rtol, atol=atol)


class Reference(NamedTuple):
    function: Callable[..., Any]
    tolerances: Tolerances
    test_file: str
    name: str
    """Of what is checked."""

    def check(self, subject: Subject, when: str = "") -> None:
        """Call both on the same inputs and random numbers."""
        subject.take_turn()
        setup = subject.users_setup if isinstance(subject, Backward) else subject.setup
        if setup:
            setup()
        theirs = type(subject)(self.function, subject.args, subject.kwargs, None)
        saved = Saved([subject, theirs], self.test_file)
        self._hold(subject, theirs, saved, when)
        if isinstance(subject, Backward) and subject.has_loss and not when:
            after = Saved([subject, theirs], self.test_file)
            saved.put_back()
            ours = Backward(subject.function, subject.args, subject.kwargs, None)
            theirs = Backward(self.function, subject.args, subject.kwargs, None)
            ours.of_a_loss = theirs.of_a_loss = SCALED
            self._hold(ours, theirs, saved, f" when the loss's own gradient is {SCALED}")
            after.put_back()

    def _expected(self, theirs: Subject, saved: Saved) -> Any:
        """What the reference gives. The inputs and the random numbers are left as they were."""
        before = dice.Dice(filter(dice.is_generator, saved.shared))
        theirs.prepare()
        expected = theirs.returned()
        if saved.takes_in_weights():  # Both are to start from the same.
            before.put_back()
            saved.put_back()
            return self._expected(theirs, saved)
        if expected is None and saved.has_changed_only_its_own():
            problem = f"the reference returns None, and writes to nothing that {self.name} can reach"
            raise AssertionError(f"gpuperf: {problem}, so nothing can be compared; have both return their results")
        expected = tensors.mapped(tensors.copied, saved.written(theirs) if expected is None else expected)
        before.put_back()
        saved.put_back()
        return expected

    def _hold(self, subject: Subject, theirs: Subject, saved: Saved, when: str) -> None:
        expected = self._expected(theirs, saved)
        if isinstance(subject, Backward):
            subject.forward()
        if subject.onlooker and not subject.calls:
            subject.onlooker.before_first()
        actual = subject.returned()
        what = "outputs"
        if isinstance(subject, Backward) and isinstance(theirs, Backward):
            what = "gradients"
            actual, expected = gradients.paired(subject, actual, theirs, expected, self.test_file)
        elif actual is None:
            what = "arguments"
            if saved.takes_in_weights():
                raise AssertionError(f"gpuperf: {self.name} writes to weights that the reference leaves alone{when}")
            actual = saved.written(subject)
        if what != "outputs" and not actual:
            raise AssertionError(f"gpuperf: {self.name} and the reference have no {what} to compare")
        try:
            self.tolerances.assert_close(actual, expected)
        except (AssertionError, TypeError) as error:
            how = "differ from" if isinstance(error, AssertionError) else "cannot be compared with"
            raise AssertionError(f"gpuperf: the {what} of {self.name} {how} the reference's{when}. {error}") from None


def _plain(value: Any, widen: bool, depth: int = 0) -> Any:
    """As ``assert_close`` can take it. It compares numbers, and refuses text and objects."""
    is_collection = isinstance(value, (Mapping, list, tuple, enum.Enum))
    if dataclasses.is_dataclass(value) and not isinstance(value, (type, Mapping)):
        value = {spec.name: getattr(value, spec.name) for spec in dataclasses.fields(value)}
    elif state.is_record(value) and not is_collection and depth < state.MAX_DEPTH:
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: _plain(each, widen, depth + 1) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(each, widen, depth + 1) for each in value]
    if isinstance(value, (str, enum.Enum, torch.dtype, torch.device)):
        return torch.tensor(list(str(value).encode()))
    return tensors.wide(value) if widen and isinstance(value, torch.Tensor) else value
