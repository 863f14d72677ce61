"""Which of torch's operators a call runs, and how much arithmetic they do."""

import contextlib
import re
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from ..notes import note
from ..records import Note
from ..timing import compiled, tensors
from ..timing.subject import Subject
from . import closeness

_ARITHMETIC = re.compile(r"attention|mm\b|conv|rnn|lstm|\.(mv|dot|addmv)\b|fft|linalg")
_NOT_FOLLOWED = (TypeError, RuntimeError, AssertionError)
"""Higher-order operators, such as FlexAttention, raise these under a dispatch mode. The call itself works."""


class _Seeing(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self.seen: set[Any] = set()
        self.rounding = 0.0
        """That of its coarsest matmul, convolution or attention."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """That would import it, which takes seconds. Nothing is compiled meanwhile."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.seen.add(func)
        if _ARITHMETIC.search(name := str(func)):
            self.rounding = max([self.rounding, *(_rounding(name, each) for each in tensors.of(args))])
        return func(*args, **(kwargs or {}))


def _rounding(operator: str, operand: torch.Tensor) -> float:
    """TF32 rounds as fp16 does."""
    may_be_tf32 = operand.is_cuda and operand.dtype == torch.float32
    return closeness.rounding(torch.float16 if may_be_tf32 and _allows_tf32(operator) else operand.dtype)


def _allows_tf32(operator: str) -> bool:
    """Where torch has the newer setting, the older getter can raise."""
    is_cudnns = re.search("conv|rnn|lstm", operator)
    backend: Any = torch.backends.cudnn if is_cudnns else torch.backends.cuda.matmul
    precision = getattr(getattr(backend, "conv", backend), "fp32_precision", None)
    return bool(precision == "tf32" if precision else backend.allow_tf32)


def rounding(call: Callable[[], object]) -> float:
    """Under autocast or TF32, a result has less precision than its type says."""
    mode = _Seeing()
    with contextlib.suppress(*_NOT_FOLLOWED), _uncompiled(), mode:
        call()
    return mode.rounding


def _uncompiled() -> contextlib.AbstractContextManager[object]:
    return torch.compiler.set_stance("force_eager") if "torch._dynamo" in sys.modules else contextlib.nullcontext()


def draws(subject: Subject) -> bool:
    """Whether a call runs an operator that draws random numbers."""
    mode = _Seeing()
    with contextlib.suppress(*_NOT_FOLLOWED), _uncompiled():
        subject.prepare()
        with mode:
            subject.call()
    return any(torch.Tag.nondeterministic_seeded in each.tags for each in mode.seen)


def count_flops(subject: Subject) -> tuple[float | None, list[Note]]:
    """A count that leaves a kernel out would be wrong, so then there is none."""
    from torch.utils.flop_counter import FlopCounterMode, flop_registry

    try:
        with _uncompiled():
            subject.prepare()
            with _Seeing() as mode, FlopCounterMode(display=False) as counter:
                codes = compiled.code_run_by(subject.call)
    except _NOT_FOLLOWED:
        return _unknown("cannot follow the call")
    uncounted = [each for each in mode.seen if each.overloadpacket not in flop_registry]
    opaque = [str(each.overloadpacket) for each in uncounted if _may_do_arithmetic(each)]
    if opaque or any(re.search(r"triton[/\\]runtime", code.co_filename) for code in codes):
        return _unknown(f"cannot see into {min(opaque, default='a Triton kernel')}")
    total = float(counter.get_total_flops())
    return (total, []) if total else _unknown("saw no matmul, convolution or attention")


def _unknown(why: str) -> tuple[None, list[Note]]:
    return None, [note("flops-unknown", f"torch's counter {why}, so there is no TFLOP/s; give flops= a number")]


def _may_do_arithmetic(operator: Any) -> bool:
    return operator.namespace not in ("aten", "prim", "prims", "profiler") or bool(_ARITHMETIC.search(str(operator)))
