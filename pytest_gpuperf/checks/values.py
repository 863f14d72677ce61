"""Watching what a function computes, from its first call to its last. An output is copied only if it may be reused."""

import contextlib
import itertools
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from ..notes import note
from ..records import Note
from ..timing import compiled, containers, inputs, tensors
from ..timing.subject import Onlooker, Subject
from . import dice, operators, state

__tracebackhide__ = True
CLEARLY = 0.01
CLEARLY_IN_HALF = 0.05
"""Beyond what another order of summing or TF32 explains, as a share of an element or of a typical one."""


class _Watched(NamedTuple):
    tensor: torch.Tensor
    copy: torch.Tensor
    """Of a sample of an input; or of an output, unless nothing can change that."""
    version: int


class Values(Onlooker):
    def __init__(self, subject: Subject, test_file: str) -> None:
        self._subject = subject
        self._test_file = test_file
        self._arguments: list[_Watched] = []
        self._finite: list[torch.Tensor] = []
        self._first: list[_Watched] = []
        self._dice: dice.Dice | None = None
        self._is_random = self._is_reused = self._is_capped = False

    def before_first(self) -> None:
        given, referred = inputs.reachable(self._subject, self._test_file)
        passed, others = tensors.of(given), tensors.of(referred)
        of_modules = [[*each.parameters(), *each.buffers()] for each in inputs.modules(self._subject, self._test_file)]
        # What a function refers to is its input if it is given nothing, and otherwise its own state.
        arguments = [*(passed or others), *tensors.of(of_modules)]
        records = filter(containers.is_record, state.of(self._subject, self._test_file))
        self._dice = dice.Dice()
        for each in (*arguments, *state.tensors_in(state.reached(records))):
            with contextlib.suppress(RuntimeError):  # Not every dtype has these operators.
                self._arguments.append(_Watched(each, tensors.sample(each).clone(), tensors.version(each)))
        with contextlib.suppress(RuntimeError):
            self._finite = list(filter(_seems_finite, (*arguments, *(others if passed else ()))))

    def after_first(self) -> None:
        self._is_random = self._dice is not None and self._dice.were_rolled()
        self._first = []
        with contextlib.suppress(RuntimeError):  # There may be no room for a copy.
            if compiled.awaits_backward():
                self._subject.result = tensors.mapped(tensors.copied, self._subject.result)
            safe = set() if compiled.may_reuse_outputs() else self._unshared()
            for each in tensors.of(self._subject.result):
                copy = each.detach() if id(each) in safe else each.detach().clone()
                self._first.append(_Watched(each, copy, tensors.version(each)))

    def _unshared(self) -> set[int]:
        box, self._subject.result = [self._subject.result], None
        try:
            return tensors.unshared(box)
        finally:
            self._subject.result = box[0]

    def _has_outputs(self) -> bool:
        self._subject.settle()
        return bool(self._first)

    def after_timing(self, *, is_capped: bool, is_checked: bool) -> list[Note]:
        """``is_capped`` forbids a call beyond those that were timed. With ``is_checked``, a reference follows."""
        self._is_capped = is_capped
        subject = self._subject
        kept, subject.kept = subject.kept, None
        if subject.lockstep.any(not kept and self._has_outputs() and subject.calls > 1 and not is_checked):
            subject.prepare()
            kept = [subject.returned()]
        with contextlib.suppress(RuntimeError):
            return self._notes(tensors.of(kept.pop() if kept else None))
        return []

    def _notes(self, last: list[torch.Tensor]) -> list[Note]:
        with contextlib.suppress(RuntimeError):  # A CUDA graph may have taken the first outputs back.
            self._is_reused = any(now.data_ptr() == each.tensor.data_ptr() for now in last for each in self._first)
        pairs = zip(last, self._first, strict=True) if len(last) == len(self._first) else ()
        changed = [(now, first.copy) for now, first in pairs if not tensors.same(now, first.copy)]
        if not all(map(_seems_finite, self._finite)):
            advice = "the timed calls ran on such values; restore the inputs in setup="
            return [note("non-finite", f"an input began finite and now holds NaN or infinity, so {advice}")]
        if any(tensors.is_finite(first) and not tensors.is_finite(now) for now, first in changed):
            return [note("non-finite", "the first call's output was finite, and a later call's holds NaN or infinity")]
        if self._subject.lockstep.backend:  # Other ranks' inputs may have changed.
            return []
        is_changed = any(differ_clearly(now, first) for now, first in changed if not self._is_an_input(now))
        if is_changed and self._has_same_inputs() and not self._draws():
            text = "a later call gave a clearly different result than the first, from the same inputs"
            return [note("result-changed", text)]
        return []

    def _has_same_inputs(self) -> bool:
        is_restored = self._subject.setup is not None
        may_be_others = (is_restored and not self._arguments) or self._rotates()
        return not may_be_others and all(
            (is_restored or tensors.version(each) == version) and tensors.same(tensors.sample(each), before)
            for each, before, version in self._arguments
            if tensors.is_alive(each)
        )

    def _is_an_input(self, output: torch.Tensor) -> bool:
        """Or an input's gradient. Calls add to these on purpose, and maybe to elements that are not sampled."""
        own = [each for each, *_ in self._arguments]
        places = tensors.places(tensors.of([own, [each.grad for each in own if each.is_leaf]]))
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
        source = state.own_file(self._subject) or self._test_file
        held = inputs.walk(inputs.reachable(self._subject, source), dice.is_generator, -1)
        if self._is_random or any(True for _ in held):
            return True
        if self._is_capped or self._subject.lockstep.active:
            return False  # It would take a call to find out.
        return operators.draws(self._subject)

    def first_result(self) -> Any:
        """The first call's own tensors, holding its values again; or copies, where a CUDA graph has taken them back."""
        self._subject.settle()
        lost = {id(each.tensor): each.copy for each in self._first if not self._restore(*each)}
        self._first = []
        if lost:
            self._subject.result = tensors.mapped(lambda leaf: lost.get(id(leaf), leaf), self._subject.result)
        return self._subject.result

    def _restore(self, tensor: torch.Tensor, copy: torch.Tensor, version: int) -> bool:
        if not tensors.is_alive(tensor):
            return False
        with contextlib.suppress(RuntimeError, IndexError):
            is_touched = self._is_reused or tensors.version(tensor) != version
            if is_touched or not tensors.same(tensors.sample(tensor), tensors.sample(copy)):
                tensors.put_back(tensor, copy)
            return True
        return False


def _seems_finite(tensor: torch.Tensor) -> bool:
    """An input may be a table of many gigabytes."""
    can_tell = tensor.is_floating_point() and tensors.is_alive(tensor)
    return not can_tell or tensors.is_finite(tensors.sample(tensor, tensors.WHOLLY_CHECKED))


def differ_clearly(one: torch.Tensor, other: torch.Tensor) -> bool:
    if one.numel() != other.numel():
        return True
    is_half = any(each.is_floating_point() and each.element_size() <= 2 for each in (one, other))
    share = CLEARLY_IN_HALF if is_half else CLEARLY

    def widened(part: torch.Tensor) -> torch.Tensor:
        return tensors.wide(part).to(other.device, torch.complex64 if other.is_complex() else torch.float32)

    parts = list(tensors.pieces(one.detach().reshape(other.shape), other.detach()))
    squares = sum(float(widened(part).abs().nan_to_num(0, 0, 0).square().sum()) for _, part in parts)
    atol = share * min((squares / other.numel()) ** 0.5, 1e30)
    return not all(torch.allclose(widened(a), widened(b), rtol=share, atol=atol, equal_nan=True) for a, b in parts)
