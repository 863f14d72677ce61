"""From the ``method`` and ``l2`` settings to a timer. No method ever stands in for another."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from ..errors import GpuperfError, suggest
from ..settings import METHODS, Settings
from .cuda import CudaDevice
from .device import Device
from .events import EventsTimer
from .graph import GraphTimer
from .profiler import ProfilerTimer
from .subject import Subject
from .timer import Timer
from .wall import CustomTimer, HookTimer, WallTimer

_CUDA_TIMERS: dict[str, Callable[[Subject, CudaDevice, str], Timer]] = {
    "events": EventsTimer,
    "graph": GraphTimer,
    "profiler": ProfilerTimer,
}
_COLD_BY_DEFAULT = ("events", "profiler")


class Method(NamedTuple):
    name: str
    l2: str
    custom: CustomTimer | None = None

    def timer(self, subject: Subject, device: Device) -> Timer:
        if self.custom is not None:
            return HookTimer(subject, device, self.l2, self.name, self.custom)
        if isinstance(device, CudaDevice) and self.name in _CUDA_TIMERS:
            return _CUDA_TIMERS[self.name](subject, device, self.l2)
        return WallTimer(subject, device, self.l2)


def choose(settings: Settings, device: Device, lookup: Callable[[str], CustomTimer | None]) -> Method:
    on_cuda = isinstance(device, CudaDevice)
    name = ("events" if on_cuda else "wall") if settings.method == "auto" else settings.method
    custom = None if name in METHODS else lookup(name)
    if custom is None and name not in METHODS:
        raise GpuperfError(f"no timer is called that; {suggest(name, METHODS)}")
    if name in _CUDA_TIMERS and not on_cuda:
        raise GpuperfError(
            f"it needs CUDA, and the device is {device.torch}; use auto or wall, or mark the test with requires='cuda'"
        )
    return Method(name, settings.l2 or ("cold" if name in _COLD_BY_DEFAULT else "warm"), custom)
