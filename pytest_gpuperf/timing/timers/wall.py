"""The host's clock, with the device idle before and after. Works on the CPU and on any torch accelerator."""

import math
from collections.abc import Callable

from ... import clock
from ...devices.cpu import Device
from ...errors import GpuperfError
from ..subject import Subject
from .base import Sample, Timer

__tracebackhide__ = True
SHORTEST_SAMPLE_S = 20e-6
TICKS_PER_SAMPLE = 200

CustomTimer = Callable[[Callable[[], None]], float]


class WallTimer(Timer):
    _batch = 1

    def _ready(self) -> None:
        self.prepare()
        self.device.synchronize()
        self.line_up()

    def sample(self, room: int) -> Sample:
        calls = self.lockstep.least(min(self._batch, room))
        if calls > 1 and not (self.cold or self.subject.setup or self.device.asynchronous):
            self.line_up()
            began = clock.now()
            self.subject.repeat(calls)
            total = clock.now() - began
        else:
            total = 0.0
            for _ in range(calls):
                total += self._one()
        if self.subject.calls == 1:
            total -= self.lockstep.waited_s
        seconds = max(total, clock.resolution) / calls
        if not (self.cold or self.subject.setup):
            # The samples themselves size the batch, so there are no calibration calls.
            shortest = max(SHORTEST_SAMPLE_S, TICKS_PER_SAMPLE * clock.resolution)
            self._batch = max(self._batch, min(math.ceil(shortest / seconds), 10 * calls))
        return Sample(seconds, calls)

    def _one(self) -> float:
        self._ready()
        began = clock.now()
        self.subject.call()
        returned = clock.now()
        if not self.device.asynchronous:
            return returned - began
        self.wait_for_call()
        seconds = clock.now() - began
        self.host_times.append(returned - began)
        return seconds


class HookTimer(WallTimer):
    """A timer from ``pytest_gpuperf_timer``, given the same setup, flush and idle device as the wall timer."""

    def __init__(self, subject: Subject, device: Device, l2: str, name: str, timer: CustomTimer) -> None:
        super().__init__(subject, device, l2)
        self._name = name
        self._timer = timer

    def sample(self, room: int) -> Sample:
        self._ready()
        before = self.subject.calls
        seconds = self._timer(self.subject.call)
        self.device.synchronize()
        if self.subject.calls == before:
            raise GpuperfError(f"the {self._name!r} timer never called the function that it was given")
        if isinstance(seconds, bool) or not isinstance(seconds, (int, float)) or not 0 < seconds < 1e6:
            raise GpuperfError(f"the {self._name!r} timer returned {seconds!r}; it must return seconds, above 0")
        return Sample(float(seconds), self.subject.calls - before)
