"""Keeping functions that are given the same inputs from changing them for each other."""

import functools
from collections.abc import Iterator
from typing import Any

import torch

from ..timing import containers, tensors
from ..timing.backward import Backward
from ..timing.subject import Subject
from . import saved, state


def inputs_of(subjects: list[Subject], test_file: str) -> saved.Saved:
    """A copy of what they are given, what their lambdas refer to, and their shared state."""
    near = [array for each in subjects for array in state.near(each, test_file)]
    given = [each for subject in subjects for each in (*subject.args, *subject.kwargs.values())]
    return saved.Saved([*near, *state.shared(subjects, test_file)], near, _holders(given))


def _holders(given: list[Any]) -> Iterator[Any]:
    """The arguments, and further in, what holds tensors. To undo more would have a timed call set itself up again."""
    for each in saved.holders(one for one in state.reached(given) if not issubclass(type(one), torch.nn.Module)):
        is_given = any(each is one for one in given) and not containers.is_record(each)
        if is_given or state.tensors_in(state.reached([each])):
            yield each


class Shared:
    """All work on the very same tensors, since where they lie affects the time. They are put back at each handover."""

    def __init__(self, subjects: list[Subject], test_file: str) -> None:
        self._saved = inputs_of(subjects, test_file)
        self._writers: set[Subject] = set()
        self._last: Subject | None = None
        for subject in subjects:
            subject.on_turn = functools.partial(self.hand_to, subject)

    def called(self, subject: Subject, *, is_last: bool) -> None:
        """After a subject's first call. Unless ``is_last``, the inputs will not stay as that call has left them."""
        if self._saved.takes_in_weights() and not is_last:  # The others are to start from the same.
            self._saved.put_back()
            subject.result = subject.returned()
        if self._saved.has_changed():
            self._writers.add(subject)
            if not is_last:
                subject.replace_result(self._apart(subject.result))

    def _apart(self, result: Any) -> Any:
        """Safe from the inputs being put back."""
        held = tensors.places(tensors.of(self._saved.tensors))
        return tensors.mapped(
            lambda leaf: tensors.copied(leaf) if held & tensors.places(tensors.of(leaf)) else leaf, result
        )

    def hand_to(self, subject: Subject | None) -> None:
        last, self._last = self._last, subject
        is_handover = last is not subject or isinstance(subject, Backward)  # That may overwrite what it has saved.
        if last and is_handover and (last in self._writers or self._saved.was_written()):
            self._saved.put_back()
