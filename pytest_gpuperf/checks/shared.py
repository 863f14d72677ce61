"""Keeping functions that are given the same inputs from changing them for each other."""

import functools
from collections.abc import Iterator
from typing import Any

import torch

from ..timing import inputs, tensors
from ..timing.backward import Backward
from ..timing.subject import Subject
from . import state
from .weights import Weights


class Saved:
    """A copy of what some functions are given, what their lambdas refer to, and their shared state but weights."""

    def __init__(self, subjects: list[Subject], test_file: str) -> None:
        self.shared = state.shared(subjects, test_file)
        near = [value for each in subjects for values in inputs.reachable(each, test_file) for value in values]
        self._weights = Weights(self.shared, tensors.of(near))
        self.shared = state.without(self.shared, self._weights.watched)
        self.tensors = tensors.unique(tensors.of(near) + state.tensors_in(self.shared))
        given = [each for subject in subjects for each in (*subject.args, *subject.kwargs.values())]
        self._given = state.tensors_in(state.reached(given))
        self._containers = [(each, each.copy()) for each in _containers(given)]
        self._copies = [each.detach().clone() for each in self.tensors]
        self._versions = list(map(tensors.version, self.tensors))

    def takes_in_weights(self) -> bool:
        """Copy, as they are now, any weights that have turned out to be written. Says whether there were some."""
        found = self._weights.newly_written()
        self.shared += found
        self.tensors += found
        self._copies += [each.detach().clone() for each in found]
        self._versions += map(tensors.version, found)
        return bool(found)

    def changed(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """Each with its copy."""
        pairs = zip(self.tensors, self._copies, strict=True)
        return ((now, saved) for now, saved in pairs if tensors.is_alive(now) and not tensors.same(now, saved))

    def has_changed(self) -> bool:
        return any(_members(now) != _members(before) for now, before in self._containers) or any(self.changed())

    def has_changed_only_its_own(self) -> bool:
        changed = tensors.places(tensor for tensor, _ in self.changed())
        return bool(changed) and changed.isdisjoint(tensors.places(state.tensors_in(self.shared)))

    def written(self, subject: Subject) -> list[torch.Tensor]:
        """The outputs of a function that returns None: its arguments as they are now, and what else is shared."""
        given = state.tensors_in(state.reached([subject.args, subject.kwargs]))
        return state.without(given, self._weights.watched) + state.without(state.tensors_in(self.shared), self._given)

    def was_written(self) -> bool:
        """Quick, but blind to a custom kernel."""
        return list(map(tensors.version, self.tensors)) != self._versions

    def put_back(self) -> None:
        for now, before in self._containers:
            now.clear()
            (now.update if isinstance(now, dict) else now.extend)(before)
        for tensor, saved in self.changed():  # Another may lie in memory that cannot be written.
            if tensor.shape == saved.shape:
                tensors.put_back(tensor, saved)
        self._versions = list(map(tensors.version, self.tensors))

    def own(self, result: Any) -> Any:
        """``result``, safe from the inputs being put back."""
        held = tensors.places(self.tensors)

        def apart(leaf: Any) -> Any:
            return tensors.copied(leaf) if held & tensors.places(tensors.of(leaf)) else leaf

        return tensors.mapped(apart, result)


def _containers(given: list[Any]) -> Iterator[Any]:
    """The lists and dicts among the arguments, and further in, those that hold tensors."""
    for each in state.reached(given):
        container = getattr(each, "__dict__", None) if state.is_record(each) else each
        is_given = any(container is one for one in given)
        if type(container) in (list, dict) and (is_given or state.tensors_in(state.reached([container]))):
            yield container


def _members(container: Any) -> list[int]:
    return list(map(id, container.values() if isinstance(container, dict) else container))


class Shared:
    """All work on the very same tensors, since where they lie affects the time. They are put back at each handover."""

    def __init__(self, subjects: list[Subject], test_file: str) -> None:
        self.saved = Saved(subjects, test_file)
        self._writers: set[Subject] = set()
        self._last: Subject | None = None
        for subject in subjects:
            subject.on_turn = functools.partial(self.hand_to, subject)

    def called(self, subject: Subject, *, is_last: bool) -> None:
        """After a subject's first call. Unless ``is_last``, the inputs will not stay as that call has left them."""
        if self.saved.takes_in_weights() and not is_last:  # The others are to start from the same.
            self.saved.put_back()
            subject.result = subject.returned()
        if self.saved.has_changed():
            self._writers.add(subject)
            subject.result = subject.result if is_last else self.saved.own(subject.result)

    def hand_to(self, subject: Subject | None) -> None:
        last, self._last = self._last, subject
        is_handover = last is not subject or isinstance(subject, Backward)  # That may overwrite what it has saved.
        if last and is_handover and (last in self._writers or self.saved.was_written()):
            self.saved.put_back()
