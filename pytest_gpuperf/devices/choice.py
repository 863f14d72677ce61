"""From the ``device`` setting to a device."""

import os

import torch

from ..errors import GpuperfError
from ..store import hardware
from . import cupti
from .accelerator import Accelerator
from .cpu import Device
from .cuda import CudaDevice
from .targets import library
from .targets.device import Target

SCHEDULERS = {
    "SLURM_PROCID": "SLURM_LOCALID",
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_LOCAL_RANK",
    "PMI_RANK": "MPI_LOCALRANKID",
}
"""The variables in which each gives a process its rank, and its local rank."""


def resolve(name: str, share: int = 0) -> torch.device:
    """Return a device that is present. Without an index, ranks and xdist's workers spread over the cards."""
    present = _accelerator()
    if name == "auto":
        name = present or "cpu"
    count = torch.get_device_module(present).device_count() if present else 0
    have = f"cpu and {count} of {present}" if present else "cpu only"
    try:
        device = torch.device(name)
    except RuntimeError:
        problem = f"device {name!r} is not a torch device such as cpu or cuda:0"
        raise GpuperfError(f"{problem}; this machine has {have}") from None
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != present or (device.index or 0) >= count:
        problem = f"device {name!r} is not available: with torch {torch.__version__} this machine has {have}"
        raise GpuperfError(f"{problem}. Name one that it has, or use auto")
    if device.index is not None:
        return device
    if (rank := local_rank()) is not None:  # A scheduler may show each rank only its own card.
        return torch.device(device.type, rank % count)
    alike = _like_the_first(device.type, count) if share and count > 1 else [0]
    return torch.device(device.type, alike[share % len(alike)])


def local_rank() -> int | None:
    """Its place among the ranks of its machine. Failing that its rank, since launchers fill machines in turn."""
    rank = "" if os.environ.get("WORLD_SIZE") == "1" else os.environ.get("RANK", "")
    # One task of a scheduler's may have started all of the ranks, and then its variables are not about them.
    local = (os.environ.get(local, "") for whole, local in SCHEDULERS.items() if os.environ.get(whole) == rank)
    return next((int(each) for each in (os.environ.get("LOCAL_RANK", ""), *local, rank) if each.isdecimal()), None)


def _like_the_first(kind: str, count: int) -> list[int]:
    """Only these cards are used, since a run has one baseline file."""
    cards = [open_device(torch.device(kind, index)).info() for index in range(count)]
    return [at for at, card in enumerate(cards) if card.name == cards[0].name and not hardware.differs(card, cards[0])]


def _accelerator() -> str | None:
    if torch.cuda.is_available():
        return "cuda"
    current = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    return current.type if current else None


def open_device(device: torch.device) -> Device:
    """A test run and a helper both come here before they collect, so before a test can have captured a graph."""
    if device.type == "cuda":
        if target := library.active():
            return Target(device, target)
        cupti.before_graphs()
    return {"cpu": Device, "cuda": CudaDevice}.get(device.type, Accelerator)(device)
