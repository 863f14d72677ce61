"""A CUDA or ROCm device."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ..errors import GpuperfError
from ..notes import note
from ..records import Note
from . import probes
from .accelerator import Accelerator
from .availability import Availability
from .blocker import Blocker, launches_block
from .memory import Room
from .nvml import Monitor

UNKNOWN_L2_BYTES = 128 * 2**20
MATMUL_SIDE, MATMULS = 4096, 5


class CudaDevice(Accelerator):
    has_peaks = True
    large_bytes = 2**30

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self.index: int = device.index
        self.monitor = Monitor(self.identity)
        self.broken: str | None = None
        """Set when something short of a sticky error has left torch's CUDA state unusable."""
        self._others: list[int] = []
        self._matmuls: dict[tuple[torch.dtype, str], float | None] = {}

    @property
    def identity(self) -> str:
        return str(getattr(self.properties, "uuid", self.torch))

    @property
    def backend(self) -> str:
        return "rocm" if torch.version.hip else "cuda"

    def facts(self) -> dict[str, Any]:
        return super().facts() | {
            "architecture": self._architecture(),
            "multiprocessors": self.properties.multi_processor_count,
            "memory_bytes": self.properties.total_memory,
            "l2_bytes": self.l2_bytes(),
            "power_limit_w": self.monitor.power_limit_w(),
        }

    def _architecture(self) -> str:
        if torch.version.hip:
            return str(getattr(self.properties, "gcnArchName", "")).partition(":")[0]
        return f"sm{self.properties.major}{self.properties.minor}"

    def versions(self) -> dict[str, str]:
        found = {self.backend: torch.version.hip or torch.version.cuda, "driver": self.monitor.driver()}
        return super().versions() | {name: str(version) for name, version in found.items() if version}

    @functools.cached_property
    def blocker(self) -> Blocker:
        return Blocker()

    @functools.cached_property
    def _availability(self) -> Availability:
        return Availability(self.monitor, self.blocker)

    def select(self) -> None:
        torch.cuda.set_device(self.index)

    def activate(self) -> None:
        self.select()
        with contextlib.suppress(GpuperfError):  # No room is an error only for a benchmark that needs the flush.
            self.flush_l2()
        self.synchronize()

    def release(self) -> None:
        super().release()
        self.make_room()

    def make_room(self) -> None:
        torch.cuda.empty_cache()

    def room(self) -> Room | None:
        """On a target each process has a card of its own."""
        return None if self.target else Room(*torch.cuda.mem_get_info(self.index))

    def current(self) -> contextlib.AbstractContextManager[object]:
        return torch.cuda.device(self.index)

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.index)
        for index in self._others:
            torch.cuda.synchronize(index)

    def look_around(self) -> None:
        # Synchronising a card that is not in use would create a context on it, and disturb whoever is using it.
        others = (index for index in range(torch.cuda.device_count()) if index != self.index)
        self._others = [index for index in others if self._in_use(index)]

    def _in_use(self, index: int) -> bool:
        try:
            return torch.cuda.memory_reserved(index) > 0
        except RuntimeError:  # A pluggable allocator.
            return bool(torch._C._cuda_hasPrimaryContext(index))  # type: ignore[attr-defined, unused-ignore]

    @contextlib.contextmanager
    def marked(self, name: str) -> Iterator[None]:
        # A start/end range covers the whole process, autograd's threads too. The pushed one names the benchmark.
        whole = torch.cuda.nvtx.range_start("gpuperf")
        torch.cuda.nvtx.range_push(name)
        try:
            yield
        finally:
            torch.cuda.nvtx.range_pop()
            torch.cuda.nvtx.range_end(whole)

    def wake(self) -> None:
        self.blocker.wake()

    def l2_bytes(self) -> int:
        reported = getattr(self.properties, "L2_cache_size", 0)
        # AMD cards have a larger cache behind the L2 that torch reports.
        return UNKNOWN_L2_BYTES if torch.version.hip or not reported else int(reported)

    def _overwrite(self, buffer: torch.Tensor) -> None:
        buffer.zero_()

    def peak_bandwidth(self) -> float | None:
        kilohertz, bits = (getattr(self.properties, name, 0) for name in ("memory_clock_rate", "memory_bus_width"))
        # Two transfers a cycle. AMD's memory clocks do not all mean that.
        return None if torch.version.hip else 2 * kilohertz * 1e3 * bits / 8 or None

    def peak_flops(self, dtype: torch.dtype) -> float | None:
        if dtype.itemsize == 1:  # These have no plain matmul. The rate doubles as the bits are halved.
            bits = 4 if dtype == torch.uint8 or "float4" in str(dtype) else 8
            return 16 / bits * (self.peak_flops(torch.float16) or 0) or None
        # A test may allow TF32 for itself. Where torch has the newer setting, the older getter can raise.
        precision = getattr(torch.backends.cuda.matmul, "fp32_precision", None) or torch.get_float32_matmul_precision()
        kind = (dtype, precision if dtype == torch.float32 else "")
        if kind not in self._matmuls:
            self._matmuls[kind] = None
            with contextlib.suppress(RuntimeError):  # No room, or no such matmul on this card.
                self._matmuls[kind] = 2 * MATMUL_SIDE**3 / self._matmul_s(dtype)
        return self._matmuls[kind]

    def _matmul_s(self, dtype: torch.dtype) -> float:
        """The best of a short burst. Varied values, since zeros draw less power, and none from the user's seed."""
        with self.current(), torch.no_grad():
            square = torch.arange(MATMUL_SIDE**2, device=self.torch, dtype=torch.float32).sin_().to(dtype)
            square = square.view(MATMUL_SIDE, MATMUL_SIDE)
            multiply = functools.partial(torch.mm, square, square, out=torch.empty_like(square))
            multiply()
            self.wake()
            return min(self.blocker.time(multiply) for _ in range(MATMULS))

    def probe(self, includes_host: bool) -> dict[str, float]:
        readings = {"clock": self.blocker.spin_time()}
        if not includes_host:
            return readings | {"launches": self.blocker.tiny_launches()}
        if self._flush_buffer is not None:
            readings["memory"] = self.blocker.time(self.flush_l2)
        return readings | {"python": probes.python()}

    def wait_until_free(self, waiting: Callable[[], None]) -> None:
        if not launches_block():
            with self.current():
                self._availability.wait(waiting)

    def why_exclusive(self) -> str:
        problem = "the card is in EXCLUSIVE_PROCESS mode, so no helper process can use it"
        return f"{problem}; `nvidia-smi -c DEFAULT` would allow one" if self.monitor.is_exclusive() else ""

    def conditions(self) -> list[Note]:
        if variable := launches_block():
            return [note("launch-blocking", f"{variable} makes every launch wait; unset it to measure")]
        return self._availability.notes()

    def lost(self) -> str | None:
        return self.broken or super().lost()
