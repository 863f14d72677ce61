"""A CUDA or ROCm device."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch

from . import probes
from .blocker import Blocker
from .device import Device

UNKNOWN_L2_BYTES = 128 * 2**20


class CudaDevice(Device):
    asynchronous = True

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.index: int = device.index
        self.properties = torch.cuda.get_device_properties(self.index)

    @functools.cached_property
    def name(self) -> str:
        return str(self.properties.name)

    @property
    def backend(self) -> str:
        return "rocm" if torch.version.hip else "cuda"

    def facts(self) -> dict[str, Any]:
        return {
            **super().facts(),
            "multiprocessors": self.properties.multi_processor_count,
            "memory_bytes": self.properties.total_memory,
            "l2_bytes": self.l2_bytes(),
        }

    def versions(self) -> dict[str, str]:
        return {**super().versions(), self.backend: str(torch.version.hip or torch.version.cuda)}

    @functools.cached_property
    def blocker(self) -> Blocker:
        return Blocker()

    def activate(self) -> None:
        torch.cuda.set_device(self.index)  # So that device="cuda" in a test means this card.
        self.flush_l2()
        self.synchronize()

    def release(self) -> None:
        super().release()
        torch.cuda.empty_cache()

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        with torch.cuda.device(self.index):
            yield

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.index)

    def wake(self) -> None:
        self.blocker.wake()

    def l2_bytes(self) -> int:
        reported = getattr(self.properties, "L2_cache_size", 0)
        # AMD cards have a larger cache behind the L2 that torch reports.
        return UNKNOWN_L2_BYTES if torch.version.hip or not reported else int(reported)

    def _overwrite(self, buffer: torch.Tensor) -> None:
        buffer.zero_()

    def probe(self, includes_host: bool) -> dict[str, float]:
        readings = {"clock": self.blocker.spin_time(), "memory": self.blocker.time(self.flush_l2)}
        return {**readings, "python": probes.python()} if includes_host else readings
