"""Holding a rate to what the card can do."""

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
    device: Device, seconds: float, l2: str, nbytes: float | None, flops: float | None, dtype: torch.dtype
) -> Share:
    shares = {}
    notes: tuple[Note, ...] = ()
    if nbytes and (peak := device.peak_bandwidth()):
        shares["memory"] = nbytes / seconds / peak
        # What a kernel writes may stay in the cache, cold or not.
        from_memory = nbytes - min(device.l2_bytes(), nbytes / 2) if device.has_peaks else nbytes
        if (l2 != "warm" or not device.has_peaks) and from_memory / seconds > CLEARLY * peak:
            notes += (_beyond("nbytes", nbytes / seconds / 1e9, peak / 1e9, "GB/s"),)
    if flops and (peak := device.peak_flops(dtype)):
        # The kernel may use a faster kind of arithmetic than its inputs suggest.
        peak = peak if flops / seconds <= CLEARLY * peak else max(peak, device.peak_flops(torch.float16) or 0)
        shares["arithmetic"] = flops / seconds / peak
        if shares["arithmetic"] > CLEARLY_OVER_A_MATMUL:
            notes += (_beyond("flops", flops / seconds / 1e12, peak / 1e12, "TFLOP/s"),)
    if not (shares and device.has_peaks):
        return Share(notes=notes)
    bound = max(shares, key=shares.__getitem__)
    return Share(stats.rounded(min(shares[bound], 1e30), 3), bound, notes)


def _beyond(keyword: str, rate: float, most: float, unit: str) -> Note:
    fact = f"{units.three_digits(rate)} {unit} is beyond the {units.three_digits(most)} that this device can reach"
    return note("beyond-peak", f"{fact}: {keyword}= is too large, or the call did not do the work")


def arithmetic_of(given: list[torch.Tensor], device: Device) -> torch.dtype:
    """Autocast's dtype, or that of an 8-bit float among the inputs, or of the largest floating one."""
    if torch.is_autocast_enabled(device.torch.type):
        return torch.get_autocast_dtype(device.torch.type)
    usable = [each for each in given if each.is_floating_point() or each.dtype == torch.int8]
    return max(usable, key=_weight).dtype if usable else torch.float16


def _weight(tensor: torch.Tensor) -> tuple[bool, int]:
    return tensor.is_floating_point() and tensor.element_size() == 1, tensor.numel()
