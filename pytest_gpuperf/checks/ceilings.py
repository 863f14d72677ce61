"""Holding a rate to what the card can do."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from .. import stats, units
from ..devices.cpu import Device
from ..notes import note
from ..records import Note

CLEARLY = 1.1
CLEARLY_OVER_A_MATMUL = 1.5
"""A measured matmul is itself short of the card's arithmetic."""


class Share(NamedTuple):
    share: float | None = None
    bound: str | None = None
    notes: tuple[Note, ...] = ()


def share(
    device: Device, seconds: float, l2: str, nbytes: float | None, flops: float | None, dtypes: Sequence[torch.dtype]
) -> Share:
    shares = {}
    notes: tuple[Note, ...] = ()
    if nbytes and (peak := device.peak_bandwidth()):
        shares["memory"] = nbytes / seconds / peak
        # What a kernel writes may stay in the cache, cold or not.
        from_memory = nbytes - min(device.l2_bytes(), nbytes / 2) if device.has_peaks else nbytes
        if (l2 != "warm" or not device.has_peaks) and from_memory / seconds > CLEARLY * peak:
            notes += (_beyond("nbytes", nbytes / seconds / 1e9, peak / 1e9, "GB/s"),)
    if flops and (peak := _peak_flops(device, dtypes, flops / seconds)):
        shares["arithmetic"] = flops / seconds / peak
        if shares["arithmetic"] > CLEARLY_OVER_A_MATMUL:
            notes += (_beyond("flops", flops / seconds / 1e12, peak / 1e12, "TFLOP/s"),)
    if not (shares and device.has_peaks):
        return Share(notes=notes)
    bound = max(shares, key=shares.__getitem__)
    return Share(stats.rounded(min(shares[bound], 1e30), 3), bound, notes)


def _peak_flops(device: Device, dtypes: Sequence[torch.dtype], rate: float) -> float:
    """That of the likeliest arithmetic that can reach this rate."""
    peak = 0.0
    for dtype in dtypes:
        peak = max(peak, device.peak_flops(dtype) or 0)
        if not peak or rate <= CLEARLY * peak:
            break
    return peak


def _beyond(keyword: str, rate: float, most: float, unit: str) -> Note:
    fact = f"{units.three_digits(rate)} {unit} is beyond the {units.three_digits(most)} that this device can reach"
    return note("beyond-peak", f"{fact}: {keyword}= is too large, or the call did not do the work")


def arithmetic_of(given: list[torch.Tensor], device: Device) -> list[torch.dtype]:
    """What the call may compute in. The likeliest comes first, and then ever faster kinds."""
    narrow = {each.dtype for each in given if each.element_size() == 1 and each.dtype != torch.bool}
    faster = [torch.float16, *([torch.int8] if narrow else []), *sorted(narrow, key=str)]
    return [_likeliest(given, device), *faster]


def _likeliest(given: list[torch.Tensor], device: Device) -> torch.dtype:
    """Narrow operands decide. One int8 matrix alone may be weights that are widened, or a mask."""
    if narrow := [each for each in given if each.is_floating_point() and each.element_size() == 1]:
        return max(narrow, key=torch.numel).dtype
    if sum(each.dtype == torch.int8 and each.dim() > 1 for each in given) > 1:
        return torch.int8
    if torch.is_autocast_enabled(device.torch.type):
        return torch.get_autocast_dtype(device.torch.type)
    floats = [each for each in given if each.is_floating_point()]
    return max(floats, key=torch.numel).dtype if floats else torch.float16
