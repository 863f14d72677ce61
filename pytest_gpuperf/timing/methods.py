"""From the ``method`` and ``l2`` settings to a plan for measuring. No method ever stands in for another."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..devices.cpu import Device
from ..devices.cuda import CudaDevice
from ..errors import GpuperfError, suggest
from ..settings import Timing
from .subject import Subject
from .timers import events, graph, profiler, wall
from .timers.base import Timer

TIMERS: dict[str, type[Timer]] = {
    "wall": wall.WallTimer,
    "events": events.EventsTimer,
    "graph": graph.GraphTimer,
    "profiler": profiler.ProfilerTimer,
}


@dataclass(frozen=True)
class Plan:
    method: str
    l2: str
    timer: Callable[[Subject, Any, str], Timer]
    timing: Timing
    least: int = 1
    """Samples that are taken whatever the limits say."""
    exact: bool = False
    """The caller has fixed the number of calls."""
    batch: int = 1
    """How many of the user's calls one call of the subject stands for."""


def choose(timing: Timing, device: Device, lookup: Callable[[str], wall.CustomTimer | None] = lambda _: None) -> Plan:
    on_cuda = isinstance(device, CudaDevice)
    usual = "events" if on_cuda else "wall"
    name = usual if timing.method == "auto" else timing.method
    kind = TIMERS.get(name)
    if kind is None:
        custom = lookup(name)
        if custom is None:
            raise GpuperfError(f"no timer is called that; {suggest(name, ['auto', *TIMERS])}")
        return Plan(name, timing.l2 or "warm", functools.partial(wall.HookTimer, name=name, timer=custom), timing)
    if kind.needs_cuda and not on_cuda:
        advice = "use auto or wall, or mark the test with requires='cuda'"
        raise GpuperfError(f"it needs CUDA, and the device is {device.torch}; {advice}")
    return Plan(name, timing.l2 or kind.default_l2, kind, timing)
