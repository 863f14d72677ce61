"""Watching what a function computes, from its first call to its last, with one copy of its outputs."""

import contextlib
import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from ..notes import note
from ..records import Note
from ..timing import compiled, inputs, tensors
from ..timing.subject import Onlooker, Subject
from . import dice, operators, state
from .reference import Tolerances

CLEARLY, CLEARLY_IN_HALF = 0.01, 0.05
"""Beyond what another order of summing or TF32 explains, as a share of an element or of a typical one."""


class _Watched(NamedTuple):
    tensor: torch.Tensor
    sample: torch.Tensor
    version: int


class Values(Onlooker):
    def __init__(self, subject: Subject, test_file: str) -> None:
        self._subject, self._test_file = subject, test_file
        self._arguments: list[_Watched] = []
        self._finite: list[torch.Tensor] = []
        self._first: list[tuple[torch.Tensor, torch.Tensor, int]] = []
        self._dice: dice.Dice | None = None
        self._is_random = self._is_reused = self.is_capped = False

    def before_first(self) -> None:
        given, referred = inputs.reachable(self._subject, self._test_file)
        passed, others = tensors.of(given), tensors.of(referred)
        of_modules = [[*each.parameters(), *each.buffers()] for each in inputs.modules(self._subject, self._test_file)]
        # What a function refers to is its input if it is given nothing, and otherwise its own state.
        arguments = [*(passed or others), *tensors.of(of_modules)]
        records = filter(state.is_record, state.of(self._subject, self._test_file))
        self._dice = dice.Dice()
        for each in (*arguments, *state.tensors_in(state.reached(records))):
            with contextlib.suppress(RuntimeError):  # Not every dtype has these operators.
                self._arguments.append(_Watched(each, tensors.sample(each).clone(), tensors.version(each)))
        with contextlib.suppress(RuntimeError):
            self._finite = list(filter(_seems_finite, (*arguments, *(others if passed else ()))))

    def after_first(self) -> None:
        self._is_random = self._dice is not None and self._dice.were_rolled()
        with contextlib.suppress(RuntimeError):  # There may be no room for a copy.
            if compiled.awaits_backward():
                self._subject.result = tensors.mapped(tensors.copied, self._subject.result)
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
            if not all(map(_seems_finite, self._finite)):
                return [note("non-finite", f"an input began finite and now holds NaN or infinity, so {advice}")]
            if any(tensors.is_finite(first) and not tensors.is_finite(now) for now, first in changed):
                return [
                    note("non-finite", "the first call's output was finite, and a later call's holds NaN or infinity")
                ]
            changed = [] if self._subject.lockstep.backend else changed  # Other ranks' inputs may have.
            is_changed = any(differ_clearly(*pair) for pair in changed if not self._is_an_input(pair[0]))
            if is_changed and self._has_same_inputs() and not self._draws():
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
        except torch.OutOfMemoryError:
            return []
        except AssertionError:
            text = "it and versus give different results, so the speedup may mean nothing; reference= would show how"
            return [] if self._draws() else [note("wrong-result", text)]
        return []

    def _has_same_inputs(self) -> bool:
        arguments = self._arguments
        is_unseen = (not arguments and self._subject.setup is not None) or self._rotates()
        is_restored = self._subject.setup is not None
        return not is_unseen and all(
            (is_restored or tensors.version(each) == version) and tensors.same(tensors.sample(each), before)
            for each, before, version in arguments
            if tensors.is_alive(each)
        )

    def _is_an_input(self, output: torch.Tensor) -> bool:
        """Or an input's gradient. Calls add to these on purpose, and maybe to elements that are not sampled."""
        own = [each for each, *_ in self._arguments]
        places = (each.untyped_storage().data_ptr() for each in tensors.of([own, [t.grad for t in own if t.is_leaf]]))
        return self._subject.setup is None and output.untyped_storage().data_ptr() in places

    def _rotates(self) -> bool:
        """Whether it can take other inputs for each call, from an iterator or a list of like ones."""
        given, referred = inputs.reachable(self._subject, self._test_file)
        sources = inputs.walk((given, referred), lambda each: isinstance(each, Iterator), -1)
        lists = (each for each in referred if isinstance(each, (list, tuple, deque)) and len(each) > 1)
        shapes = ([[tensor.shape for tensor in tensors.of(each[at])] for at in (0, 1)] for each in lists)
        return any(type(each) is not itertools.count for each in sources) or any(a and a == b for a, b in shapes)

    def _draws(self) -> bool:
        """From a shared generator, or one of its own."""
        source = getattr(getattr(self._subject.function, "__code__", None), "co_filename", self._test_file)
        held = inputs.walk(inputs.reachable(self._subject, source), dice.is_generator, -1)
        if self._is_random or any(True for _ in held):
            return True
        if self.is_capped or self._subject.lockstep.active:
            return False  # It would take a call to find out.
        return operators.draws(self._subject)

    def first_result(self) -> Any:
        """The first call's own tensors, holding its values again; or copies, where a CUDA graph has taken them back."""
        self._subject.settle()
        lost = {}
        for tensor, copy, version in self._first:
            try:
                if not tensors.is_alive(tensor):
                    raise RuntimeError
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
    can_tell = tensor.is_floating_point() and tensors.is_alive(tensor)
    return not can_tell or tensors.is_finite(tensors.sample(tensor, tensors.WHOLLY_CHECKED))


def differ_clearly(one: torch.Tensor, other: torch.Tensor) -> bool:
    if one.numel() != other.numel():
        return True
    is_half = any(each.is_floating_point() and each.element_size() <= 2 for each in (one, other))
    share, wide = CLEARLY_IN_HALF if is_half else CLEARLY, torch.complex64 if other.is_complex() else torch.float32

    def widened(part: torch.Tensor) -> torch.Tensor:
        return tensors.wide(part).to(other.device, wide)

    parts = list(tensors.pieces(one.detach().reshape(other.shape), other.detach()))
    squares = sum(float(widened(part).abs().nan_to_num(0, 0, 0).square().sum()) for _, part in parts)
    atol = share * min((squares / other.numel()) ** 0.5, 1e30)
    return not all(torch.allclose(widened(a), widened(b), rtol=share, atol=atol, equal_nan=True) for a, b in parts)
