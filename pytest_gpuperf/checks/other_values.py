"""Other values for a function's inputs, written into the very same tensors."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

import torch

from ..timing import tensors
from . import closeness


def _bent(values: torch.Tensor) -> torch.Tensor:
    """Signs, zeros and bounds stay, and so does every equality, within a tensor and between tensors."""
    wide = tensors.wide(values).to(torch.promote_types(tensors.wide(values).dtype, torch.float32))
    return wide * (0.75 + 0.2 * (wide.abs().log() * 997).sin().nan_to_num())


def _halved(values: torch.Tensor) -> torch.Tensor:
    """An index stays inside its table, and a negative marker stays."""
    if values.is_floating_point():
        return tensors.wide(values) / 2
    return values if values.dtype == torch.bool else torch.where(values > 0, values // 2, values)


def _rolled(values: torch.Tensor) -> torch.Tensor:
    """Each row stays whole, so probabilities still add up to one."""
    return tensors.wide(values).roll(1, 0) if values.dim() else values


UNEVENLY = "halved unevenly"
"""Every second tensor is halved twice, so that a quotient of two changes too."""
_WAYS = {"bent": _bent, "rolled": _rolled, "halved": _halved, UNEVENLY: _halved}
FRESH = {
    "fractions": ("bent", "rolled", "halved", UNEVENLY),
    "whole numbers": ("bent", "rolled", "halved"),
    "integers": ("halved", "rolled"),
}
"""No one way keeps every structure that inputs may have. The later kinds may be masks or indices, so come last."""
SAFEST = ("fractions", "halved")


def _kind(tensor: torch.Tensor) -> str | None:
    """Sorted integers are offsets or positions, which have to stay as they are."""
    if tensor.is_floating_point():
        sample = tensors.wide(tensors.sample(tensor))
        return "fractions" if sample.frac().nan_to_num().any() else "whole numbers"
    if not (tensor.dtype.is_signed or tensor.element_size() == 1):  # Few operators take the wide unsigned types.
        return None
    flat = tensor.flatten()
    return "integers" if (flat[1:] < flat[:-1]).any() else None


def refresh(given: Iterable[torch.Tensor], kind: str, way: str) -> bool:
    """Says whether there was any of that kind."""
    found = [each for each in _writable(given) if _kind(each) == kind]
    for tensor in found + (found[1::2] if way == UNEVENLY else []):
        for (piece,) in [(tensor,)] if way == "rolled" else tensors.pieces(tensor):
            tensors.put_back(piece, _WAYS[way](piece))
    return bool(found)


def nudge(given: Iterable[torch.Tensor], number: int, rounding: float) -> None:
    """Move each element up or down by a step of its type, and not beyond the others. 8-bit floats are exact."""
    for seed, tensor in enumerate(each for each in _writable(given) if is_nudged(each)):
        size = max(rounding, closeness.rounding(tensor.dtype)) * (-1) ** number
        generator = torch.Generator().manual_seed(1000 * seed + number // 2)
        for (piece,) in tensors.pieces(tensor):
            wide = piece.to(torch.promote_types(piece.dtype, torch.float32))
            signs = torch.randint(2, piece.shape, generator=generator, dtype=torch.int8, device="cpu") * 2 - 1
            moved = wide * (1 + 1.001 * size * signs.to(wide.device, wide.dtype))
            finite = wide.nan_to_num(0)
            tensors.put_back(piece, moved.clamp(finite.min(), finite.max()).where(wide.isfinite(), wide))


def is_nudged(tensor: torch.Tensor) -> bool:
    return tensor.element_size() > 1 and tensor.is_floating_point() and _kind(tensor) == "fractions"


def _writable(given: Iterable[torch.Tensor]) -> list[torch.Tensor]:
    """Each place in memory once, as real numbers. Of several views of it, the largest stands for all."""
    by_place: dict[int, torch.Tensor] = {}
    for each in sorted(tensors.of(list(given)), key=torch.numel):
        if _is_private(each):
            real = each.detach()
            by_place[each.data_ptr()] = torch.view_as_real(real) if real.is_complex() and not real.is_conj() else real
    return [each for each in by_place.values() if not each.is_complex()]


def _is_private(tensor: torch.Tensor) -> bool:
    """Memory that torch does not own may be a file: a write would then change the file, or end the process."""
    if tensor.device.type != "cpu" or tensor.untyped_storage().resizable():
        return True
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/maps").read_bytes().splitlines():
            span, rights = line.split()[:2]
            start, end = (int(each, 16) for each in span.split(b"-"))
            if start <= tensor.data_ptr() < end:
                return rights.startswith(b"rw") and rights.endswith(b"p")
    return False
