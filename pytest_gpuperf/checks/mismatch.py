"""Words for where a tensor is wrong, and by how much."""

from collections.abc import Iterator

import torch

from .. import units
from ..timing import inputs, tensors
from . import closeness
from .closeness import Bar

LOOKED_AT = 2**20
"""Of the wrong elements, for what their values have in common."""


def words(actual: torch.Tensor, expected: torch.Tensor, bar: Bar, before: torch.Tensor | None, other: str) -> str:
    """``before`` is what it held before the call, and ``other`` who has made ``expected``."""
    shares = closeness.shares(actual, expected, bar)
    wrong = shares > 1
    if not wrong.any():
        wrong = shares >= shares.max().clamp(max=1 / closeness.WORST)
    place = tuple(map(int, torch.unravel_index(shares.argmax(), shares.shape))) if shares.dim() else ()
    ours, theirs = (tensors.wide(each[place]).item() for each in (actual, expected))
    values = f"{ours:.7g} where {other} has {theirs:.7g}"
    if wrong.numel() == 1:
        return f"it is {values}"
    count = int(wrong.count_nonzero())
    extent = f"{count:,} of {wrong.numel():,} elements of {inputs.label(actual)} are off"
    patterns = (*_places(wrong), *_values(wrong, actual, expected, before, bar))
    return "; ".join((extent, f"the worst, at {list(place)}, is {values}", *patterns))


def _places(wrong: torch.Tensor) -> Iterator[str]:
    """Along each dimension: a block, or a stride. A single element has been named already."""
    if wrong.count_nonzero() == 1:
        return
    for dimension, size in enumerate(wrong.shape):
        others = [each for each in range(wrong.dim()) if each != dimension]
        found = (wrong.any(others) if others else wrong).nonzero().flatten().cpu()
        first, last, count = int(found[0]), int(found[-1]), len(found)
        noun, where = _nouns(wrong.dim(), dimension)
        strides = found.diff().unique()
        if count == size:
            continue
        some = noun if count == 1 else units.plural(count, noun)
        if last == size - 1 and count == size - first:
            yield f"all are in the last {some}{where}"
        elif count == last + 1:
            yield f"all are in the first {some}{where}"
        elif count == 1:
            yield f"all are in {noun} {first}{where}"
        elif count == last + 1 - first:
            yield f"all are in {noun}s {first} to {last}{where}"
        elif len(strides) == 1 and count > 2:
            yield f"all are in one {noun}{where} in {int(strides[0])}, from {first}"


def _nouns(dimensions: int, dimension: int) -> tuple[str, str]:
    if dimensions > 2:
        return "slice", f" of dimension {dimension}"
    return "element" if dimensions == 1 else ("row", "column")[dimension], ""


def _values(
    wrong: torch.Tensor, actual: torch.Tensor, expected: torch.Tensor, before: torch.Tensor | None, bar: Bar
) -> Iterator[str]:
    alike = (actual, expected, expected if before is None else before)
    piece, *others = next(each for each in tensors.pieces(wrong, *alike) if each[0].any())
    ours, theirs, old = (tensors.wide(each)[piece][:LOOKED_AT].cpu().double() for each in others)
    ratios = ours / theirs
    error = float((ours - theirs).norm() / theirs.norm())
    if before is not None and ours.equal(old):
        yield "they were not written"
    elif not ours.any():
        yield "they are zero"
    elif not ours.isfinite().any():
        yield "they are not finite"
    elif len(ours) > 1 and ratios.std() < (ratios.mean() - 1).abs().clamp(max=1) / 10:
        yield f"they are {float(ratios.mean()):.4g} times what they should be"
    elif bar.rounding < error < 4 * closeness.COARSEST:
        yield f"they are off by {error:.1e} of their size, as if computed in a lower precision"
