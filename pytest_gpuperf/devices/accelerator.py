"""XPU, MPS, or any other device that torch can synchronise."""

import contextlib
import functools
from typing import Any

import torch

from ..errors import GpuperfError, first_line
from . import host, probes
from .cpu import Device


class Accelerator(Device):
    asynchronous = True

    def _call(self, name: str) -> Any:
        """Call one of the back end's functions on this device, if it has that function."""
        function = getattr(torch.get_device_module(self.torch.type), name, None)
        return function(self.torch.index) if function else None

    def _counted(self, name: str) -> Any:
        """A pluggable allocator, such as RMM, raises when it is asked for statistics."""
        with contextlib.suppress(RuntimeError):
            return self._call(name)

    @functools.cached_property
    def properties(self) -> Any:
        return self._call("get_device_properties")

    @functools.cached_property
    def name(self) -> str:
        return str(getattr(self.properties, "name", None) or host.processor_name())  # MPS is part of the processor.

    def select(self) -> None:
        self._call("set_device")

    def activate(self) -> None:
        self.select()
        self._probes = {"python": probes.python}

    def synchronize(self) -> None:
        which = () if self.torch.type == "mps" else (self.torch,)  # MPS has one device, and takes no argument.
        torch.get_device_module(self.torch.type).synchronize(*which)

    def l2_bytes(self) -> int:
        if size := getattr(self.properties, "last_level_cache_size", None):
            return int(size)
        raise GpuperfError(f"l2='cold' needs the size of the cache, which {self.backend} does not report; use warm")

    def _bytes(self, level: str) -> int | None:
        counters: dict[str, int] = self._counted("memory_stats") or {}
        # Requested bytes are exact. Allocated ones depend on which cached blocks happened to be free.
        kind = "requested" if counters.get("requested_bytes.all.peak") else "allocated"
        return counters.get(f"{kind}_bytes.all.{level}")

    def reset_peak(self) -> int | None:
        self._counted("reset_peak_memory_stats")
        return self._bytes("current")

    def peak(self) -> int:
        return self._bytes("peak") or 0

    def memory(self) -> dict[str, int | None]:
        counters = self._counted("memory_stats") or {}
        levels = {f"{kind}_bytes": counters.get(f"{kind}_bytes.all.current") for kind in ("allocated", "reserved")}
        return super().memory() | levels

    def lost(self) -> str | None:
        try:
            self.synchronize()
        except RuntimeError as error:
            return first_line(error)
        return None
