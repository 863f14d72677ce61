"""What ``bool(tensor)`` says where nothing was computed. It is false, unless that could only lead to a ``raise``."""

import ast
import contextlib
import dis
import functools
import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

import torch
import torch.testing._comparison
from torch._compile import _disable_dynamo

from ...provenance import loaded
from . import library

ROUNDS = 32
"""Every so often a branch goes the other way, so that a loop which waits for a flag ends."""
MOST_CHECKS = 10_000
"""In one call."""
_ON_THE_WAY = ("torch._ops", "torch._compile", "torch._dynamo.eval_frame", "pytest_gpuperf.counting")
_ENDS_WELL = ("RETURN_VALUE", "RETURN_CONST", "YIELD_VALUE")
_NEVER_GOES_ON = ("RAISE_VARARGS", "RERAISE", "JUMP_FORWARD", "JUMP_ABSOLUTE", "JUMP_BACKWARD")


class Answers:
    def __init__(self) -> None:
        self.waved_through = 0
        """Checks that were made to pass."""
        self.asked = Counter[CodeType]()
        """How often each function outside torch has been given a single number."""
        self.last_asked: tuple[CodeType, int] | None = None
        self.branches = Counter[object]()
        """In this call, how often each place has asked which way to go."""
        self._usual = False
        self._printed_reads = 0
        self._waved_before = 0

    @functools.cache  # noqa: B019  (there is one for the life of the process)
    def install(self) -> torch.library.Library:
        operators = torch.library.Library("aten", "IMPL")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns that a kernel is replaced.
            operators.impl("_local_scalar_dense", _never_compiled(self._scalar), "CUDA")
        pair: Any = torch.testing._comparison.TensorLikePair
        compare = pair._compare_values
        pair._compare_values = lambda it, one, other: self._pass() if one.is_cuda else compare(it, one, other)
        printing: Any = torch._tensor_str
        printing._str = _never_compiled(self._printed, printing._str)
        return operators

    def reads(self) -> int:
        """How often values have been handed out. A print hands out none: pytest makes one of any failure."""
        return library.reads() - self._printed_reads

    def times(self) -> int:
        return library.times()

    def next_call(self) -> None:
        library.next_call()
        self.branches.clear()
        self._waved_before = self.waved_through

    def is_endless(self) -> bool:
        return library.is_endless() or self.waved_through - self._waved_before > MOST_CHECKS

    def _printed(self, as_text: Callable[..., str], *args: Any, **kwargs: Any) -> str:
        reads, before, asked = library.reads(), self._printed_reads, self.asked.copy()
        text = as_text(*args, **kwargs)
        self._printed_reads, self.asked = before + library.reads() - reads, asked
        return text

    def _pass(self) -> None:
        self.waved_through += 1
        if self.is_endless():
            raise RuntimeError("a loop seems to wait for a value, and a gpuperf target computes none")

    def _scalar(self, tensor: torch.Tensor) -> Any:
        frame = sys._getframe().f_back
        while frame and frame.f_globals.get("__name__", "").startswith(_ON_THE_WAY):
            frame = frame.f_back
        is_bool = tensor.dtype == torch.bool
        answer = _only_way_on(frame.f_code, frame.f_lasti) if frame and is_bool else None
        if answer is not None and not _may_be_handled(frame):
            torch.cuda.current_stream().synchronize()  # Which a graph's capture refuses.
            self._pass()
            return answer
        self.last_asked = frame and (frame.f_code, frame.f_lineno)
        if frame and not frame.f_globals.get("__name__", "").startswith("torch."):
            self.asked[frame.f_code] += 1
        value = tensor.detach().cpu().item()
        if not is_bool:
            return value
        self.branches[self.last_asked] += 1
        return self._usual != (self.branches[self.last_asked] % ROUNDS == 0)

    @contextlib.contextmanager
    def the_other_way(self) -> Iterator[None]:
        self._usual = True
        try:
            yield
        finally:
            self._usual = False


ANSWERS = Answers()


def _never_compiled(method: Callable[..., Any], *args: object) -> Callable[..., Any]:
    """Dynamo would trace it when it is called between two graphs."""
    return _disable_dynamo(functools.partial(method, *args))


def _may_be_handled(frame: FrameType | None) -> bool:
    """By the project, between here and its test. The ``raise`` is then only another branch."""
    while frame and not frame.f_globals.get("__name__", "").startswith(("pytest_gpuperf", "_pytest")):
        if any(frame.f_lineno in lines for lines in _tried_lines(frame.f_code.co_filename)):
            return True
        frame = frame.f_back
    return False


@functools.cache
def _tried_lines(path: str) -> list[range]:
    """The bodies of each ``try`` with an ``except``, in a file of the project's."""
    if not path.endswith(".py") or not Path(path).is_file() or loaded.is_installed(path):
        return []
    tries = (each for each in ast.walk(ast.parse(Path(path).read_bytes())) if getattr(each, "handlers", None))
    return [range(each.lineno, each.handlers[0].lineno) for each in tries]  # type: ignore[attr-defined]


@functools.cache
def _only_way_on(code: CodeType, offset: int) -> bool | None:
    """The answer that gets past an ``assert`` or an ``if ...: raise``, if the instruction at ``offset`` feeds one."""
    steps = list(dis.get_instructions(code))
    at = max(place for place, step in enumerate(steps) if step.offset <= offset)
    at += steps[at].opname == "PRECALL"  # Python 3.11 may make the call from here.
    is_negated = steps[at].opname == "UNARY_NOT"
    at += not _is_branch(steps[at])
    while at < len(steps) - 1 and (passing := _only_passes_it_on(steps[at], steps[at + 1])):
        is_negated ^= steps[at].opname == "UNARY_NOT"
        at += passing
    if not _is_branch(steps[at]):
        return None
    jumping, going_on = (_can_end_well(steps, each) for each in (steps[at].argval, steps[at + 1].offset))
    return None if jumping == going_on else (jumping == steps[at].opname.endswith("TRUE")) != is_negated


def _only_passes_it_on(step: dis.Instruction, following: dis.Instruction) -> int:
    """How many instructions do. pytest's asserts put each value in a variable."""
    if step.opname == "STORE_FAST_LOAD_FAST":
        return int(step.argval[0] == step.argval[1])
    if step.opname.startswith("STORE") and following.opname.startswith("LOAD") and step.argval == following.argval:
        return 2
    return int(step.opname in ("TO_BOOL", "UNARY_NOT", "EXTENDED_ARG"))


def _is_branch(step: dis.Instruction) -> bool:
    return step.opname.startswith("POP_JUMP") and step.opname.endswith(("TRUE", "FALSE"))


def _can_end_well(steps: list[dis.Instruction], offset: int) -> bool:
    places = {step.offset: place for place, step in enumerate(steps)}
    reached = [places[offset]]
    for step in (steps[place] for place in reached):
        if step.opname in _ENDS_WELL:
            return True
        following = [places[step.argval]] if step.opcode in (*dis.hasjrel, *dis.hasjabs) else []
        following += [] if step.opname.startswith(_NEVER_GOES_ON) else [places[step.offset] + 1]
        reached += [place for place in following if place not in reached and place < len(steps)]
    return False
