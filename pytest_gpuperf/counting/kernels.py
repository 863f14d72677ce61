"""Kernels that pass by torch's dispatcher: Triton's, and those that Inductor generates."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from types import FrameType
from typing import Any

import torch

from ..work import GENERATED
from . import operators
from .tally import Site, Tally

ARITHMETIC = "the arithmetic in generated kernels"


def launched(tally: Tally, site: Site, frame: FrameType) -> None:
    """``frame`` is that of a kernel's ``run``."""
    given = frame.f_locals
    if given.get("warmup"):  # It only compiles.
        return
    operands = [*given.get("args", ()), *given.get("kwargs", {}).values()]
    name = getattr(getattr(given.get("self"), "fn", None), "__name__", "a Triton kernel")
    if name.startswith("triton_") and "fused" in name:
        _generated(tally, site, operands)
    else:
        tally.unseen[f"the inside of {name}"] += 1
        _add(tally, site, name, operands)


def _generated(tally: Tally, site: Site, operands: Iterable[Any]) -> None:
    """Their names change with whatever else was compiled."""
    tally.unseen[ARITHMETIC] = 1
    site.counts["compiled"] += 1
    _add(tally, site, GENERATED, operands)


def _add(tally: Tally, site: Site, name: str, operands: Iterable[Any]) -> None:
    """Each tensor is taken to be read or written once."""
    tensors = operators.tensors_in(operands)
    counts = {"kernels": 1, "bytes": sum(map(operators.size, tensors))}
    site.add(name, counts, max(tensors, key=torch.Tensor.numel, default=None))
    tally.computed(tensors, tensors)


@contextlib.contextmanager
def watching(module: dict[str, Any], tally: Tally, here: Callable[[], Site]) -> Iterator[None]:
    """Stand in front of the built-in functions of a module that Inductor wrote. No profiler is told their arguments."""

    def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any) -> Any:
            _generated(tally, here(), args)
            return function(*args)

        return call

    def allocator(function: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
        def call(*args: Any) -> torch.Tensor:
            made = function(*args)
            tally.allocated(here(), [made])
            return made

        return call

    kernels = {name: value for name, value in module.items() if name.startswith("cpp_")}
    allocators = {name: value for name, value in module.items() if name.startswith("empty_strided_")}
    module.update({name: kernel(value) for name, value in kernels.items()})
    module.update({name: allocator(value) for name, value in allocators.items()})
    try:
        yield
    finally:
        module.update(kernels | allocators)
