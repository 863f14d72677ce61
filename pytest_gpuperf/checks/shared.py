"""Keeping functions that are given the same inputs from changing them for each other."""

import functools
from typing import Any

from ..timing import inputs, tensors
from ..timing.backward import Backward
from ..timing.subject import Subject


class Saved:
    """A copy of what some functions are given, and of what their lambdas refer to."""

    def __init__(self, subjects: list[Subject], test_file: str) -> None:
        reached = [values for subject in subjects for values in inputs.reachable(subject, test_file)]
        self.tensors = list({id(each): each for values in reached for each in tensors.of(values)}.values())
        given = (each for subject in subjects for each in (*subject.args, *subject.kwargs.values()))
        self._lists = [(each, each.copy()) for each in given if type(each) is list]
        self._copies = [each.detach().clone() for each in self.tensors]
        self._versions = list(map(tensors.version, self.tensors))

    def has_changed(self) -> bool:
        if any(list(map(id, now)) != list(map(id, before)) for now, before in self._lists):
            return True
        return not all(map(tensors.same, self.tensors, self._copies))

    def was_written(self) -> bool:
        """Quick, but blind to a custom kernel."""
        return list(map(tensors.version, self.tensors)) != self._versions

    def put_back(self) -> None:
        for now, before in self._lists:
            now[:] = before
        for tensor, saved in zip(self.tensors, self._copies, strict=True):
            if tensor.shape == saved.shape:
                tensors.put_back(tensor, saved)
        self._versions = list(map(tensors.version, self.tensors))

    def own(self, result: Any) -> Any:
        """``result``, safe from the inputs being put back."""
        return tensors.apart_from(self.tensors, result)


class Shared:
    """All work on the very same tensors, since where they lie affects the time. They are put back at each handover."""

    def __init__(self, subjects: list[Subject], test_file: str) -> None:
        self.saved, self._writers = Saved(subjects, test_file), set[Subject]()
        self._last: Subject | None = None
        for subject in subjects:
            subject.on_turn = functools.partial(self.hand_to, subject)

    def called(self, subject: Subject, *, is_last: bool) -> None:
        """After a subject's first call. Unless ``is_last``, the inputs will not stay as that call has left them."""
        if self.saved.has_changed():
            self._writers.add(subject)
            subject.result = subject.result if is_last else self.saved.own(subject.result)

    def hand_to(self, subject: Subject | None) -> None:
        last, self._last = self._last, subject
        is_handover = last is not subject or isinstance(subject, Backward)  # That may overwrite what it has saved.
        if last and is_handover and (last in self._writers or self.saved.was_written()):
            self.saved.put_back()
