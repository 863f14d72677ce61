"""Choosing the device, and what the timers need from the CPU or from any torch accelerator."""

from __future__ import annotations

import contextlib
import functools
import gc
import platform
import re
from collections.abc import Callable, Iterator
from importlib import metadata
from typing import Any

import torch

from .. import units
from ..errors import GpuperfError, first_line
from ..records import Note
from . import heap, host, probes


def resolve(name: str, worker: int = 0) -> torch.device:
    """Turn the ``device`` setting into a device that is present. Without an index, workers spread over the cards."""
    present = _accelerator()
    if name == "auto":
        name = present or "cpu"
    have = "cpu" + (f" and {torch.get_device_module(present).device_count()} of {present}" if present else " only")
    try:
        device = torch.device(name)
    except RuntimeError:
        raise GpuperfError(
            f"device {name!r} is not a torch device such as cpu or cuda:0; this machine has {have}"
        ) from None
    if device.type == "cpu":
        return torch.device("cpu")
    if device.type != present or (device.index or 0) >= torch.get_device_module(present).device_count():
        raise GpuperfError(
            f"device {name!r} is not available: with torch {torch.__version__} this machine has {have}. "
            "Name one that it has, or use auto"
        )
    return torch.device(device.type, _card_for(device.type, worker) if device.index is None else device.index)


def _card_for(kind: str, worker: int) -> int:
    """Only cards like the first are used, since a run has one baseline file."""
    count = torch.get_device_module(kind).device_count() if worker else 1
    if count == 1:
        return 0
    names = [Accelerator(torch.device(kind, index)).name for index in range(count)]
    alike = [index for index, name in enumerate(names) if name == names[0]]
    return alike[worker % len(alike)]


def _accelerator() -> str | None:
    if torch.cuda.is_available():
        return "cuda"
    current = torch.accelerator.current_accelerator() if torch.accelerator.is_available() else None
    return current.type if current else None


def open_device(device: torch.device) -> Device:
    if device.type == "cuda":
        from .cuda import CudaDevice

        return CudaDevice(device)
    return Device(device) if device.type == "cpu" else Accelerator(device)


class Device:
    """The CPU, and the interface that accelerators override. Creating one only reads facts; ``activate`` allocates."""

    asynchronous = False

    def __init__(self, device: torch.device) -> None:
        self.torch = device
        self._flush_buffer: torch.Tensor | None = None
        self.last_probes: dict[object, tuple[float, dict[str, float]]] = {}
        self._heap = heap.Heap()
        self._probes: dict[str, Callable[[], float]] = {}

    @functools.cached_property
    def name(self) -> str:
        return host.processor_name()

    @property
    def key(self) -> str:
        words = re.sub(r"\((r|tm)\)|\b(cpu|processor)\b|@.*?hz", " ", self.name.lower())
        return "-".join([self.backend, *re.findall(r"[a-z0-9]+(?:\.[a-z0-9]+)*", words)])[:100]

    @property
    def backend(self) -> str:
        return self.torch.type

    @property
    def identity(self) -> str:
        """The same for every process that uses this very device."""
        return str(self.torch)

    def select(self) -> None:
        """Make this the device that a bare "cuda" means."""

    def facts(self) -> dict[str, Any]:
        return {"type": self.backend}

    def versions(self) -> dict[str, str]:
        found = {"torch": str(torch.__version__), "python": ".".join(platform.python_version_tuple()[:2])}
        with contextlib.suppress(metadata.PackageNotFoundError):
            found["triton"] = metadata.version("triton")
        return found

    def threads(self) -> int | None:
        """Part of a workload on the CPU only: runners with the same card often differ in cores."""
        return None if self.asynchronous else torch.get_num_threads()

    def activate(self) -> None:
        """Called before a test's fixtures, so that no autocast or inference mode of theirs is in force."""
        self._probes = self._probes or probes.for_cpu()

    def release(self) -> None:
        """Give memory back until the next ``activate``."""
        self._flush_buffer = None
        gc.collect()

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        yield

    def synchronize(self) -> None:
        pass

    def look_around(self) -> None:
        """Find out which other devices the function has used, so that ``synchronize`` waits for those too."""

    @contextlib.contextmanager
    def marked(self, name: str) -> Iterator[None]:
        """A named range for an outside profiler."""
        with torch.profiler.record_function(name):
            yield

    def wake(self) -> None:
        """Bring the clocks up, without calling the user's function."""

    def shake(self) -> None:
        if not self.asynchronous:
            self._heap.shake()

    def l2_bytes(self) -> int:
        return host.l2_bytes() * torch.get_num_threads()

    def flush_l2(self) -> None:
        if self._flush_buffer is None:
            size = 2 * self.l2_bytes()
            try:
                with torch.inference_mode(False):
                    self._flush_buffer = torch.empty(size // 4, dtype=torch.int32, device=self.torch)
            except torch.OutOfMemoryError:
                raise GpuperfError(
                    f"no room on the device for the {units.size(size)} that flushes L2; use l2='warm'"
                ) from None
        self._overwrite(self._flush_buffer)

    def _overwrite(self, buffer: torch.Tensor) -> None:
        buffer.add_(1)  # A large memset may bypass a CPU's caches.

    def probe(self, includes_host: bool) -> dict[str, float]:
        return {name: probe() for name, probe in self._probes.items()}

    def reset_peak(self) -> int | None:
        """Start watching memory and return the bytes in use, or None if the device does not report them."""
        return None

    def peak(self) -> int:
        return 0

    def memory(self) -> dict[str, int | None]:
        return {"allocated_bytes": None, "reserved_bytes": None, "host_bytes": host.resident_bytes()}

    def conditions(self) -> list[Note]:
        """What is going on around the measurement. Never called while a sample is running."""
        return []

    def lost(self) -> str | None:
        """The error that has made the device unusable for the rest of the process, if there is one."""
        return None


class Accelerator(Device):
    """XPU, MPS, or any other device that torch can synchronise."""

    asynchronous = True

    def _call(self, name: str) -> Any:
        """Call one of the back end's functions on this device, if it has that function."""
        function = getattr(torch.get_device_module(self.torch.type), name, None)
        return function(self.torch.index) if function else None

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
        torch.accelerator.synchronize(self.torch)

    def l2_bytes(self) -> int:
        if size := getattr(self.properties, "last_level_cache_size", None):
            return int(size)
        raise GpuperfError(f"l2='cold' needs the size of the cache, which {self.backend} does not report; use warm")

    def _bytes(self, level: str) -> int | None:
        counters = self._call("memory_stats") or {}
        # Requested bytes are exact. Allocated ones depend on which cached blocks happened to be free.
        kind = "requested" if counters.get("requested_bytes.all.peak") else "allocated"
        return int(counters[key]) if (key := f"{kind}_bytes.all.{level}") in counters else None

    def reset_peak(self) -> int | None:
        self._call("reset_peak_memory_stats")
        return self._bytes("current")

    def peak(self) -> int:
        return self._bytes("peak") or 0

    def memory(self) -> dict[str, int | None]:
        counters = self._call("memory_stats") or {}
        levels = {f"{kind}_bytes": counters.get(f"{kind}_bytes.all.current") for kind in ("allocated", "reserved")}
        return super().memory() | levels

    def lost(self) -> str | None:
        try:
            self.synchronize()
        except RuntimeError as error:
            return first_line(error)
        return None
