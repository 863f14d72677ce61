"""The CPU, which is also the interface that the timers need from any device."""

import contextlib
import functools
import gc
import platform
import re
from collections.abc import Callable
from typing import Any

import psutil
import torch

from .. import units
from ..errors import GpuperfError
from ..provenance.distributions import Distributions
from ..records import DeviceInfo, Note
from . import heap, host, probes
from .memory import Room, of_the_host

MOST_BYTES_A_CORE, MOST_FLOPS_A_CORE = 1e12, 1e13
"""In a second: over a first-level cache, and a matrix unit."""


class Device:
    """Creating one only reads facts; ``activate`` allocates."""

    asynchronous = False
    target: str | None = None
    """Its name, if it is a card that is not there."""
    large_bytes = 2**28
    """Fixtures that hold this much are too dear for many helper processes to load."""
    has_peaks = False
    """Whether its peaks are its own, and not merely what nothing of its kind can exceed."""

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

    def info(self, key: str | None = None) -> DeviceInfo:
        return DeviceInfo(key or self.key, self.name, self.facts())

    def versions(self) -> dict[str, str]:
        found = {"torch": str(torch.__version__), "python": ".".join(platform.python_version_tuple()[:2])}
        if owner := Distributions().of_module("triton"):
            found["triton"] = owner[1]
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

    def current(self) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def synchronize(self) -> None:
        pass

    def look_around(self) -> None:
        """Find out which other devices the function has used, so that ``synchronize`` waits for those too."""

    def marked(self, name: str) -> contextlib.AbstractContextManager[object]:
        """A named range for an outside profiler."""
        return torch.profiler.record_function(name)

    def wake(self) -> None:
        """Bring the clocks up, without calling the user's function."""

    def shake(self) -> None:
        if not self.asynchronous:
            self._heap.shake()

    def l2_bytes(self) -> int:
        return host.l2_bytes() * torch.get_num_threads()

    def flush_l2(self, mode: str = "cold") -> None:
        """Writing leaves lines that the next kernel pays to write back, and reading does not."""
        if mode == "warm":
            return
        if self._flush_buffer is None:
            size = 2 * self.l2_bytes()
            try:
                with torch.inference_mode(False):
                    self._flush_buffer = torch.zeros(size // 4, dtype=torch.int32, device=self.torch)
            except torch.OutOfMemoryError:
                needed = units.size(size)
                raise GpuperfError(f"no room on the device for the {needed} that flushes L2; use l2='warm'") from None
        if mode == "clean":
            self._flush_buffer.view(torch.float32).sum()  # A sum of int32 would first write a copy in int64.
        else:
            self._overwrite(self._flush_buffer)

    def _overwrite(self, buffer: torch.Tensor) -> None:
        buffer.add_(1)  # A large memset may bypass a CPU's caches.

    def peak_bandwidth(self) -> float | None:
        """Bytes a second."""
        return None if self.asynchronous else MOST_BYTES_A_CORE * torch.get_num_threads()

    def peak_flops(self, dtype: torch.dtype) -> float | None:
        return None if self.asynchronous else MOST_FLOPS_A_CORE * torch.get_num_threads()

    def probe(self, includes_host: bool) -> dict[str, float]:
        return {name: probe() for name, probe in self._probes.items()}

    def reset_peak(self) -> int | None:
        """Start watching memory and return the bytes in use, or None if the device does not report them."""
        return None

    def peak(self) -> int:
        return 0

    def memory(self) -> dict[str, int | None]:
        return {"allocated_bytes": None, "reserved_bytes": None, "host_bytes": psutil.Process().memory_info().rss}

    def wait_until_free(self, waiting: Callable[[], None]) -> None:
        """Wait a bounded time for a device that is busy or hot."""

    def make_room(self) -> None:
        """Give cached memory back, for a helper process to use."""

    def room(self) -> Room | None:
        """None if that is not known."""
        return None if self.asynchronous else of_the_host()

    def why_exclusive(self) -> str:
        """Why no second process can use it, if that is so."""
        return ""

    def conditions(self) -> list[Note]:
        """What is going on around the measurement. Never called while a sample is running."""
        return []

    def lost(self) -> str | None:
        """The error that has made the device unusable for the rest of the process, if there is one."""
        return None
