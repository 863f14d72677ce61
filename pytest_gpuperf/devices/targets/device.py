"""A target, as a device. It has memory and launches, and no time."""

import contextlib

import torch

from ..accelerator import Accelerator
from ..cuda import CudaDevice
from . import tuning
from .answers import ANSWERS


class Target(CudaDevice):
    def __init__(self, device: torch.device, target: str) -> None:
        super().__init__(device)
        self.target = target
        ANSWERS.install()
        with contextlib.suppress(ImportError):
            tuning.keep_cache_as_lines_move()

    def versions(self) -> dict[str, str]:
        return Accelerator.versions(self) | {"cuda": str(torch.version.cuda), "target": self.name}

    def activate(self) -> None:
        self.select()
