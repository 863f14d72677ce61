"""From the ``device`` setting to a device."""

import os

import torch

from ..errors import GpuperfError
from ..store import hardware
from .accelerator import Accelerator
from .cpu import Device
from .cuda import CudaDevice


def resolve(name: str, share: int = 0) -> torch.device:
    """Return a device that is present. Without an index, ranks and xdist's workers spread over the cards."""
    present = _accelerator()
    if name == "auto":
        name = present or "cpu"
    have = "cpu" + (f" and {torch.get_device_module(present).device_count()} of {present}" if present else " only")
    try:
        device = torch.device(name)
    except RuntimeError:
        problem = f"device {name!r} is not a torch device such as cpu or cuda:0"
        raise GpuperfError(f"{problem}; this machine has {have}") from None
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != present or (device.index or 0) >= torch.get_device_module(present).device_count():
        problem = f"device {name!r} is not available: with torch {torch.__version__} this machine has {have}"
        raise GpuperfError(f"{problem}. Name one that it has, or use auto")
    if device.index is not None:
        return device
    if (rank := os.environ.get("LOCAL_RANK", "")).isdecimal():  # A scheduler may show each rank only its own card.
        return torch.device(device.type, int(rank) % torch.get_device_module(present).device_count())
    return torch.device(device.type, _card_for(device.type, share))


def _card_for(kind: str, share: int) -> int:
    """Only cards like the first are used, since a run has one baseline file."""
    count = torch.get_device_module(kind).device_count() if share else 1
    if count == 1:
        return 0
    cards = [open_device(torch.device(kind, index)).info() for index in range(count)]
    alike = [
        index for index, card in enumerate(cards) if card.name == cards[0].name and not hardware.differs(card, cards[0])
    ]
    return alike[share % len(alike)]


def _accelerator() -> str | None:
    if torch.cuda.is_available():
        return "cuda"
    if not hasattr(torch, "accelerator"):  # Before torch 2.6.
        return next((kind for kind in ("xpu", "mps") if torch.get_device_module(kind).device_count()), None)
    current = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    return current.type if current else None


def open_device(device: torch.device) -> Device:
    return {"cpu": Device, "cuda": CudaDevice}.get(device.type, Accelerator)(device)
