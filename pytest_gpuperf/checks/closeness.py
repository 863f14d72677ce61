"""Whether one tensor is as close to another as rounding explains.

An element may be off by some roundings of its own size and of a typical element's, and by some times as much as the
reference itself moves when its inputs are nudged. On average the elements must be much closer than that.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch

from ..timing import tensors

ROUNDING = {torch.float64: 2.0**-40, torch.float32: 2.0**-18, torch.float16: 2.0**-11, torch.bfloat16: 2.0**-8}
"""Long sums are made in the two wide types themselves, so they get many roundings. The 16-bit types get one."""
COARSEST = ROUNDING[torch.bfloat16]
"""An 8-bit float is only stored so, and may be one step off besides."""
WORST = 16.0
USUAL = 1.0
"""How many roundings an element may be off, and how many on average."""


class Bar(NamedTuple):
    """What a tensor is held to."""

    rounding: float
    rtol: float | None = None
    atol: float | None = None
    spread: torch.Tensor | None = None
    """How far each element of the reference has been seen to move."""


def rounding(*dtypes: torch.dtype) -> float:
    """That of the coarsest. Whole numbers have none."""
    real = (each.to_real() for each in dtypes)
    return max((ROUNDING.get(each, COARSEST) for each in real if each.is_floating_point), default=0.0)


def numbers(tensor: torch.Tensor) -> torch.Tensor:
    """Dense and real."""
    dense = tensor.to_dense() if tensor.is_sparse else tensor.resolve_conj().resolve_neg()
    return torch.view_as_real(dense) if dense.is_complex() else dense


def size(tensor: torch.Tensor) -> float:
    """Its norm, without what is not finite."""
    parts = (piece.cpu().double().nan_to_num(0, 0, 0) for (piece,) in tensors.pieces(numbers(tensor)))
    return math.hypot(*(float(each.norm()) for each in parts))


def distance(one: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    """None between equal infinities or two NaNs, and infinite between either and anything else."""
    if not other.is_floating_point():
        return (one.long() - other.long()).abs().float()
    wide = torch.float64 if torch.float64 in (one.dtype, other.dtype) else torch.float32
    a, b = one.to(wide), other.to(wide)
    apart = (a - b).abs_()
    if apart.sum().isfinite():
        return apart
    is_equal = (a == b) | (a.isnan() & b.isnan()) | (a == b.to(one.dtype).to(wide))  # It may overflow a narrow type.
    return apart.nan_to_num_(math.inf, math.inf).masked_fill_(is_equal, 0)


def is_close(actual: torch.Tensor, expected: torch.Tensor, bar: Bar) -> bool:
    total = 0.0
    for shares in _shares(actual, expected, bar):
        if shares.max() > 1:
            return False
        total += float(shares.sum())
    count = expected.numel()
    is_by_hand = bar.rtol is not None or bar.atol is not None
    return is_by_hand or not bar.rounding or WORST * total <= USUAL * (count + math.sqrt(count) / 2)


def shares(actual: torch.Tensor, expected: torch.Tensor, bar: Bar) -> torch.Tensor:
    """Each element's error, as a share of the most that it may be."""
    found = torch.empty(expected.shape, dtype=torch.bfloat16, device=expected.device)
    for (piece,), each in zip(tensors.pieces(found), _shares(actual, expected, bar), strict=True):
        piece.copy_(each.where(each <= 1, each.clamp(min=1.01)))  # None is to be rounded down to 1.
    return found


def _shares(actual: torch.Tensor, expected: torch.Tensor, bar: Bar) -> Iterator[torch.Tensor]:
    if not expected.numel():
        return
    typical = _typical(expected)
    step, least = _steps(actual.dtype, expected.dtype)
    for ours, theirs, *spread in tensors.pieces(actual, expected, *([] if bar.spread is None else [bar.spread])):
        error = distance(ours, theirs)
        size = theirs.to(error.dtype).abs().nan_to_num_(0, 0, 0)
        noise = spread[0].to(error.dtype) if spread else size.new_zeros(())
        if spread and bar.rounding:  # The nudge itself moves an element by about two roundings.
            noise = WORST * (_pooled(noise) - 2 * bar.rounding * (size + typical)).clamp_(min=0)
        relative = WORST * bar.rounding + step if bar.rtol is None else bar.rtol
        absolute = WORST * (bar.rounding * typical + least) + noise if bar.atol is None else bar.atol
        allowed = size.mul_(relative).add_(absolute)
        yield error.div_(allowed).nan_to_num_(0, math.inf)


def _typical(expected: torch.Tensor) -> float:
    """The mean size, without zeros and a mask's huge filler. Those are one value each, so do not move this median."""
    sizes = tensors.wide(tensors.sample(expected)).cpu().double().abs().nan_to_num(0, 0, 0)
    sizes = sizes[sizes > 0]
    return float(sizes[sizes <= 100 * sizes.unique().median()].mean()) if len(sizes) else 0.0


def _steps(*dtypes: torch.dtype) -> tuple[float, float]:
    """A step of an 8-bit float as a share of its value, and the least step of any of these types."""
    kinds = [torch.finfo(each) for each in dtypes if each.is_floating_point]
    step = max((each.eps for each in kinds if each.bits == 8), default=0.0)
    return step, max((each.smallest_normal * (each.eps if each.bits < 32 else 1) for each in kinds), default=0.0)


def _pooled(spread: torch.Tensor) -> torch.Tensor:
    """An element may have stood still by chance, so it is given at least what its row and its column suggest.

    A row may be exactly zero in the reference alone, as attention's first is, so it is given what its neighbours have.
    """
    table = spread.squeeze()
    if table.dim() < 2:
        return spread.clamp(min=spread.mean())
    rows, columns = table.mean(-1, keepdim=True), table.flatten(0, -2).mean(0)
    for dimension in range(table.dim() - 1):
        rows = torch.maximum(rows, rows.roll(-1, dimension))
    return torch.maximum(table, (rows * (columns / columns.mean())).nan_to_num_(0)).reshape(spread.shape)


def widen(spread: torch.Tensor | None, nudged: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """The spread, with one more result of the reference."""
    if spread is None:
        dtype = torch.bfloat16 if expected.is_floating_point() and expected.element_size() < 8 else torch.float64
        spread = torch.zeros(expected.shape, dtype=dtype, device=expected.device)
    for so_far, one, other in tensors.pieces(spread, nudged, expected):
        so_far.copy_(torch.maximum(so_far, distance(one, other).nan_to_num_(0, 0).to(so_far.dtype)))
    return spread
