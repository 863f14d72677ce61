"""Holding a function's outputs, or its gradients, to those of a reference."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch

from ..timing import tensors
from ..timing.backward import Backward
from ..timing.subject import Subject
from .shared import Saved

__tracebackhide__ = True
_RTOL = {torch.bfloat16: 1.6e-2, torch.float16: 1e-3, torch.float32: 1.3e-6}
"""Those of ``assert_close``, which takes both tolerances or neither."""
_ATOL, _LEAST_RTOL = 1e-5, 1e-7


class Tolerances(NamedTuple):
    rtol: float | None = None
    atol: float | None = None

    def assert_close(self, actual: Any, expected: Any) -> None:
        rtol, atol = self
        if rtol is not None or atol is not None:
            usual = max((_RTOL.get(each.dtype, _LEAST_RTOL) for each in tensors.of(actual)), default=_LEAST_RTOL)
            rtol, atol = usual if rtol is None else rtol, _ATOL if atol is None else atol
        torch.testing.assert_close(_plain(actual), _plain(expected), rtol=rtol, atol=atol)


class Reference(NamedTuple):
    function: Callable[..., Any]
    tolerances: Tolerances
    test_file: str
    name: str
    """Of what is checked."""

    def check(self, subject: Subject, when: str = "") -> Any:
        """Call both on the same inputs and random numbers, and return what the subject does."""
        subject.take_turn()
        if setup := subject.users_setup if isinstance(subject, Backward) else subject.setup:
            setup()
        theirs = type(subject)(self.function, subject.args, subject.kwargs, None)
        saved = Saved([subject, theirs], self.test_file)
        with tensors.unrolled():
            theirs.prepare()
            expected = tensors.mapped(_copied, _outcome(theirs, theirs.returned()))
        saved.put_back()
        if isinstance(subject, Backward):
            subject.forward()
        if subject.onlooker and not subject.calls:
            subject.onlooker.before_first()
        actual = _outcome(subject, result := subject.returned())
        if isinstance(subject, Backward):  # Two modules may each have parameters of their own.
            actual, expected = ({key: each[key] for key in actual if key in expected} for each in (actual, expected))
        what = "gradients" if isinstance(subject, Backward) else "arguments" if result is None else "outputs"
        if not (actual if isinstance(subject, Backward) else result is not None or tensors.of(actual)):
            raise AssertionError(f"gpuperf: {self.name} and the reference have no {what} to compare")
        try:
            self.tolerances.assert_close(actual, expected)
        except (AssertionError, TypeError) as error:
            raise AssertionError(
                f"gpuperf: the {what} of {self.name} differ from the reference's{when}. {error}"
            ) from None
        return result


def _outcome(subject: Subject, result: Any) -> Any:
    if not isinstance(subject, Backward):
        return tensors.of((subject.args, subject.kwargs)) if result is None else result  # Then it works in place.
    keys = (
        f"input {at}" if at < subject.arguments else f"parameter {id(leaf):x}" for at, leaf in enumerate(subject.leaves)
    )
    found = zip(keys, subject.leaves, result, strict=True)
    return {key: torch.zeros_like(leaf) if gradient is None else gradient for key, leaf, gradient in found}


def _copied(leaf: Any) -> Any:
    """It may lie in an input or a workspace, which the next call overwrites."""
    return leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf.copy() if tensors.of(leaf) else leaf


def _plain(value: Any) -> Any:
    """As ``assert_close`` can take it. It compares numbers, and refuses text and objects."""
    if dataclasses.is_dataclass(value) and not isinstance(value, (type, Mapping)):
        value = {spec.name: getattr(value, spec.name) for spec in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_plain, value))
    return torch.tensor(list(value.encode())) if isinstance(value, str) else value
