"""Refusing a replay that cannot fit, which the kernel would otherwise end without a word."""

import torch

from .. import units
from ..devices.memory import of_the_host
from ..errors import GpuperfError


def require(nbytes: int, device: torch.device, what: str) -> None:
    if device.type == "cuda":
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        free = torch.cuda.mem_get_info(device)[0] + cached
    else:
        free = of_the_host().free
    if nbytes > free:
        raise GpuperfError(f"the config's {what} need {units.size(nbytes)}, and {device} has {units.size(free)} free")
