"""CUDA events behind a blocker: the device's time for one call, with no launch gaps in it."""

from __future__ import annotations

import torch

from ..gate import stats
from ..records import Note
from . import clock
from .blocker import Stopwatch
from .cuda import CudaDevice
from .subject import Subject
from .timer import Sample, Timer

HOLD_MARGIN_S = 100e-6
LONG_HOLD_S = 0.025
MAX_HOLD_S = 0.2
MAX_MISSES = 3


class EventsTimer(Timer):
    """Each sample is: setup, flush, hold, start, call, stop. If ``start`` is still pending once ``stop`` is queued,
    the whole call was queued before the device reached it, and no host time is in the sample."""

    includes_host = False
    device: CudaDevice

    def __init__(self, subject: Subject, device: CudaDevice, l2: str) -> None:
        super().__init__(subject, device, l2)
        self._watch = Stopwatch()
        self._launch_times: list[float] = []
        self._hold_s = 0.0
        self._misses = 0

    def warm_call(self) -> float:
        """Unblocked, because compiling, autotuning and loading a module all wait for the device."""
        __tracebackhide__ = True
        self.subject.prepare()
        began = clock.now()
        self.subject.call()
        if self.subject.calls > 1:
            self._launch_times.append(clock.now() - began)
        self.device.synchronize()
        return clock.now() - began

    def _launch(self) -> None:
        __tracebackhide__ = True
        self.subject.call()

    def sample(self, room: int) -> Sample:
        __tracebackhide__ = True
        stream, watch = torch.cuda.current_stream(), self._watch
        launch_s = stats.median(self._launch_times[-5:] or [0.0])
        hold_s = min(max(self._hold_s, 2 * launch_s + HOLD_MARGIN_S), MAX_HOLD_S)
        self.subject.prepare()
        if self.subject.setup:
            self.device.synchronize()  # Setup may have used other streams.
        if self.cold:
            self.device.flush_l2()  # After setup, whose writes would land in L2 again.
        if not self.includes_host:
            self.device.blocker.hold(hold_s)
        watch.start.record(stream)
        began = clock.now()
        self._launch()
        host_s = clock.now() - began
        watch.stop.record(stream)
        held = not watch.start.query()
        self.device.synchronize()
        if not (held or self.includes_host):
            self._missed(hold_s)
            return Sample(None)
        self._hold_s, self._misses = 0.9 * hold_s, 0
        self._launch_times.append(host_s)
        self.host_times.append(host_s)
        return Sample(watch.seconds())

    def _missed(self, hold_s: float) -> None:
        self._misses += 1
        self._hold_s = 4 * hold_s
        # A call that outlasts every hold is waiting for the device, so no hold can hide the host.
        self.includes_host = self._misses >= MAX_MISSES and hold_s >= LONG_HOLD_S

    def notes(self, median_s: float) -> list[Note]:
        if not self.includes_host:
            return []
        text = (
            "the time includes the host's, because the function waits for the device (.item(), .cpu(), a "
            "data-dependent shape) or launches more than the queue holds"
        )
        return [Note("synchronises", text)]
