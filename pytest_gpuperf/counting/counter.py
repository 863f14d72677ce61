"""Counting one call, and making one figure of several."""

import contextlib
import gc
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from types import FrameType
from typing import NamedTuple, TypeVar

import torch

from ..errors import GpuperfError
from ..gate.weights import weigh
from ..work import Work
from .guesses import Guesses
from .mode import KEEPS_COMPILED, Mode
from .operands import Operands
from .sources import Sources
from .stack import Stack
from .tally import Tally

__tracebackhide__ = True
T = TypeVar("T")


class Call(NamedTuple):
    work: Work
    graphs: frozenset[int]

    def is_like(self, other: "Call") -> bool:
        return (self.work.counts, self.graphs) == (other.work.counts, other.graphs)


class Counter:
    def __init__(self, project: Sources, device: str, reads: Callable[[], int] | None = None) -> None:
        """A target gives ``reads``."""
        self._reads = reads
        self._project = project
        self._device = device

    def count(self, prepare: Callable[[], Callable[[], object]]) -> Call:
        """``prepare`` returns what to call. It is watched only for the forward lines of a backward pass."""
        if sys.getprofile() is not None:
            raise GpuperfError("another profiler is at work")
        tally = Tally(self._device, self._project)
        guesses = Guesses(tally, self._project, self._reads or int)
        operands = Operands()
        with contextlib.ExitStack() as undo:
            stack = Stack(tally, self._project, self._test_frame(), undo)
            undo.enter_context(undisturbed())
            undo.enter_context(Mode(tally, stack, guesses, operands if self._reads else None))
            call = _followed(stack, prepare)
            tally.forget()
            guesses.forget()
            operands.forget()
            _followed(stack, call)
        guesses.settle()
        if not KEEPS_COMPILED and "torch._dynamo" in sys.modules:
            tally.unseen["torch.compile, which needs torch 2.8"] = 1
        return Call(replace(tally.work(), operands=operands.hashes()), frozenset(tally.graphs))

    def _test_frame(self) -> FrameType:
        frame = inspect.currentframe()
        assert frame is not None
        while frame.f_back and not self._project.name_of(frame.f_code.co_filename):
            frame = frame.f_back
        return frame


def _followed(stack: Stack, call: Callable[[], T]) -> T:
    sys.setprofile(stack.hear)
    try:
        return call()
    finally:
        sys.setprofile(None)


@contextlib.contextmanager
def undisturbed() -> Iterator[None]:
    """Nothing is compiled or collected, and a backward pass stays on this thread."""
    with contextlib.ExitStack() as stack:
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("eager_on_recompile" if KEEPS_COMPILED else "force_eager"))
        stack.enter_context(torch.autograd.set_multithreading_enabled(False))
        if gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        yield


def typical(calls: Sequence[Call]) -> Work:
    """The second heaviest, which leaves out a call that is still warming up, and keeps work done every third call."""
    if all(calls[0].is_like(each) for each in calls):
        return calls[0].work
    by_weight = sorted((each.work for each in calls), key=lambda work: (work.of("waits"), weigh(work)))
    warmed = [each.work for each in calls[1:]]
    graphs = len(frozenset[int]().union(*(each.graphs for each in calls)))
    work = by_weight[-2]
    work = replace(work, counts={**work.counts, "graphs": graphs}) if graphs else work
    work = replace(work, operands=calls[0].work.operands)  # The first is the same call in every run.
    if all(each.counts == warmed[0].counts for each in warmed):
        return work
    names = sorted({name for each in (work, *warmed) for name in each.counts})
    return replace(work, most={name: max(each.of(name) for each in (work, *warmed)) for name in names})
