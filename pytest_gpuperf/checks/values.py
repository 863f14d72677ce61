"""Watching what a function computes, from its first call to its last, with one copy of its outputs."""

import contextlib
import itertools
import random
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

import torch

from ..notes import note
from ..records import Note
from ..timing import inputs, tensors
from ..timing.subject import Onlooker, Subject
from . import operators
from .reference import Tolerances

CLEARLY, CLEARLY_IN_HALF = 0.01, 0.05
"""Beyond what another order of summing or TF32 explains, as a share of an element or of a typical one."""


class Values(Onlooker):
    def __init__(self, subject: Subject, test_file: str) -> None:
        self._subject, self._test_file = subject, test_file
        self._inputs: list[tuple[torch.Tensor, torch.Tensor, bool]] = []
        self._arguments = 0
        self._first: list[tuple[torch.Tensor, torch.Tensor, int]] = []
        self._dice: tensors.Dice | None = None
        self._is_random = self._is_reused = self.is_capped = False

    def before_first(self) -> None:
        given, referred = inputs.reachable(self._subject, self._test_file)
        state = [[*each.parameters(), *each.buffers()] for each in inputs.modules(self._subject, self._test_file)]
        passed, others = tensors.of(given), tensors.of(referred)
        # What a function refers to is its input if it is given nothing, and otherwise its own state.
        arguments = [*(passed or others), *tensors.of(state)]
        self._arguments, self._dice = len(arguments), tensors.Dice()
        for each in (*arguments, *(others if passed else ())):
            with contextlib.suppress(RuntimeError):  # Not every dtype has these operators.
                self._inputs.append((each, tensors.sample(each).clone(), _seems_finite(each)))

    def after_first(self) -> None:
        self._is_random = self._dice is not None and self._dice.were_rolled()
        with contextlib.suppress(RuntimeError):  # There may be no room for a copy.
            found = tensors.of(self._subject.result)
            self._first = [(each, each.detach().clone(), tensors.version(each)) for each in found]

    @property
    def has_outputs(self) -> bool:
        self._subject.settle()
        return bool(self._first)

    def notes(self, last: Any) -> list[Note]:
        """``last`` is what a call has just returned, or None if none was made for this."""
        found, before = tensors.of(last), [copy for _, copy, _ in self._first]
        pairs = list(zip(found, before, strict=True)) if len(found) == len(before) else []
        with contextlib.suppress(RuntimeError):
            self._is_reused = any(one.data_ptr() == other.data_ptr() for one in found for other, _, _ in self._first)
        with contextlib.suppress(RuntimeError):
            changed = [(now, first) for now, first in pairs if not tensors.same(now, first)]
            advice = "the timed calls ran on such values; restore the inputs in setup="
            if any(was_finite and not _seems_finite(each) for each, _, was_finite in self._inputs):
                return [note("non-finite", f"an input began finite and now holds NaN or infinity, so {advice}")]
            if any(tensors.is_finite(first) and not tensors.is_finite(now) for now, first in changed):
                return [
                    note("non-finite", "the first call's output was finite, and a later call's holds NaN or infinity")
                ]
            changed = [] if self._subject.lockstep.backend else changed  # Other ranks' inputs may have.
            if any(differ_clearly(*pair) for pair in changed) and self._has_same_inputs() and not self._draws():
                text = "a later call gave a clearly different result than the first, from the same inputs"
                return [note("result-changed", text)]
        return []

    def against(self, other: Subject, tolerances: Tolerances) -> list[Note]:
        """``other`` has made its first call, and no more."""
        found, ours = tensors.of(other.result), [copy for _, copy, _ in self._first]
        if not (found and len(found) == len(ours) and self._has_same_inputs()):
            return []
        try:
            if tolerances != Tolerances():
                tolerances.assert_close(ours, found)
            elif any(differ_clearly(*pair) for pair in zip(ours, found, strict=True)):
                raise AssertionError
        except AssertionError:
            text = "it and versus give different results, so the speedup may mean nothing; reference= would show how"
            return [] if self._draws() else [note("wrong-result", text)]
        return []

    def _has_same_inputs(self) -> bool:
        arguments = self._inputs[: self._arguments]
        is_unseen = (not arguments and self._subject.setup is not None) or self._rotates()
        return not is_unseen and all(tensors.same(tensors.sample(each), before) for each, before, _ in arguments)

    def _rotates(self) -> bool:
        """Whether it can take other inputs for each call, from an iterator or a list of like ones."""
        given, referred = inputs.reachable(self._subject, self._test_file)
        sources = inputs.walk((given, referred), lambda each: isinstance(each, Iterator), -1)
        lists = (each for each in referred if isinstance(each, (list, tuple, deque)) and len(each) > 1)
        shapes = ([[tensor.shape for tensor in tensors.of(each[at])] for at in (0, 1)] for each in lists)
        return any(type(each) is not itertools.count for each in sources) or any(a and a == b for a, b in shapes)

    def _draws(self) -> bool:
        """From a shared generator, or one of its own."""
        numpy = sys.modules.get("numpy.random")
        kinds = (torch.Generator, random.Random, *((numpy.Generator, numpy.RandomState) if numpy else ()))
        source = getattr(getattr(self._subject.function, "__code__", None), "co_filename", self._test_file)
        held = inputs.walk(inputs.reachable(self._subject, source), lambda each: isinstance(each, kinds), -1)
        if self._is_random or any(True for _ in held):
            return True
        if self.is_capped or self._subject.lockstep.active:
            return False  # It would take a call to find out.
        return any(torch.Tag.nondeterministic_seeded in each.tags for each in operators.called_by(self._subject))

    def first_result(self) -> Any:
        """The first call's own tensors, holding its values again; or copies, where a CUDA graph has taken them back."""
        self._subject.settle()
        lost = {}
        for tensor, copy, version in self._first:
            try:
                is_touched = self._is_reused or tensors.version(tensor) != version
                if is_touched or not tensors.same(tensors.sample(tensor), tensors.sample(copy)):
                    tensors.put_back(tensor, copy)
            except (RuntimeError, IndexError):
                lost[id(tensor)] = copy
        self._first = []
        if lost:
            self._subject.result = tensors.mapped(lambda leaf: lost.get(id(leaf), leaf), self._subject.result)
        return self._subject.result


def _seems_finite(tensor: torch.Tensor) -> bool:
    """An input may be a table of many gigabytes."""
    return not tensor.is_floating_point() or tensors.is_finite(tensors.sample(tensor, tensors.WHOLLY_CHECKED))


def differ_clearly(one: torch.Tensor, other: torch.Tensor) -> bool:
    if one.numel() != other.numel():
        return True
    is_half = any(each.is_floating_point() and each.element_size() <= 2 for each in (one, other))
    share, wide = CLEARLY_IN_HALF if is_half else CLEARLY, torch.complex64 if other.is_complex() else torch.float32
    one, other = (each.detach().reshape(-1).to(other.device, wide) for each in (one, other))
    typical = float(other.abs().nan_to_num(0, 0, 0).square().mean().sqrt())
    return not torch.allclose(one, other, rtol=share, atol=share * min(typical, 1e30), equal_nan=True)
