"""CUDA events behind a blocker: the device's time for one call, with no launch gaps in it."""

import torch

from ... import clock, stats, units
from ...devices.blocker import Stopwatch, launches_block
from ...devices.cuda import CudaDevice
from ...notes import note
from ...records import Note
from ..subject import Subject
from .base import Sample, Timer

__tracebackhide__ = True
HOLD_MARGIN_S = 100e-6
LONG_HOLD_S = 0.025
MAX_HOLD_S = 0.2
MAX_MISSES = 3
NEAR_FLOOR = 4
STRAY_CHECKS = 5

SYNCHRONISES = (
    "the function waits for the device (.item(), .cpu(), a data-dependent shape) or launches more than the queue holds"
)
NO_WORK = note(
    "no-device-work",
    "the function launched no work on the device; check where its tensors are, or time host code with method='wall'",
)


class EventsTimer(Timer):
    """Each sample is: setup, flush, hold, start, call, stop. If ``start`` is still pending once ``stop`` is queued,
    the whole call was queued before the device reached it, and no host time is in the sample."""

    needs_cuda = True
    default_l2 = "cold"
    device: CudaDevice

    def __init__(self, subject: Subject, device: CudaDevice, l2: str) -> None:
        super().__init__(subject, device, l2)
        self.includes_host = launches_block() is not None
        self._watch = Stopwatch()
        self._launch_times: list[float] = []
        self._waits: list[float] = []
        """How long the device stayed busy, on any stream, after each unblocked call returned."""
        self._held_waits: list[float] = []
        self._hold_s = 0.0
        self._misses = 0

    def warm_call(self) -> float:
        """Unblocked, because compiling, autotuning and loading a module all wait for the device."""
        self.subject.prepare()
        self.device.synchronize()
        self.line_up()
        began = clock.now()
        self.subject.call()
        returned = clock.now()
        self.device.synchronize()
        self._waits.append(clock.now() - returned)
        self.returned_after_s = returned - began
        if self.subject.calls > 1:
            self._launch_times.append(returned - began)
        else:
            self.device.look_around()
        return returned - began + self._waits[-1]

    def _launch(self) -> None:
        self.subject.call()

    def sample(self, room: int) -> Sample:
        stream = torch.cuda.current_stream()
        watch = self._watch
        launch_s = stats.median(self._launch_times[-5:] or [0.0])
        # A rank that was let go sooner would spend the difference inside its first collective.
        hold_s = self.lockstep.most(min(max(self._hold_s, 2 * launch_s + HOLD_MARGIN_S), MAX_HOLD_S))
        self.prepare()
        self.line_up()
        if not self.includes_host:
            self.device.blocker.hold(hold_s)
        watch.start.record(stream)
        began = clock.now()
        self._launch()
        returned = clock.now()
        watch.stop.record(stream)
        held = not watch.start.query()
        self.wait_for_call()
        if not self.lockstep.all(held or self.includes_host):
            self._missed(hold_s)
            return Sample(None)
        self._held_waits.append(clock.now() - returned - hold_s)
        self._hold_s = 0.9 * hold_s
        self._misses = 0
        self._launch_times.append(returned - began)
        self.host_times.append(returned - began)
        return Sample(watch.seconds())

    def _missed(self, hold_s: float) -> None:
        self._misses += 1
        self._hold_s = 4 * hold_s
        # A call that outlasts every hold is waiting for the device, so no hold can hide the host.
        self.includes_host = self._misses >= MAX_MISSES and hold_s >= LONG_HOLD_S

    def notes(self, median_s: float) -> list[Note]:
        blocker = self.device.blocker
        if launches_block():
            return []  # The device says so, and it is the cause of anything else that would be found.
        if stray_s := self._stray_work(median_s):
            text = (
                f"the device stays busy for {units.seconds(stray_s)} after each call, with work on another stream or "
                "device that the events miss; join it both ways with wait_stream, or use method='profiler' or 'wall'"
            )
            return [note("stray-work", text)]
        if self.includes_host:
            return [note("synchronises", f"the time includes the host's: {SYNCHRONISES}")]
        if blocker.is_empty(median_s):
            return [NO_WORK]
        if median_s < NEAR_FLOOR * blocker.floor_s:
            text = (
                f"close to the {units.seconds(blocker.floor_s)} that events read for an empty kernel, which dilutes "
                "any change; method='graph' or 'profiler' has no such floor"
            )
            return [note("near-floor", text)]
        return []

    def _stray_work(self, median_s: float) -> float | None:
        """Work elsewhere can finish during the hold, so only unblocked calls prove it. They are made on suspicion."""
        explained = 1.25 * median_s + 2 * self.device.blocker.latency_s + 15e-6
        if self.lockstep.any(stats.median(self._waits[-STRAY_CHECKS:] or self._held_waits) <= explained):
            return None  # A rank that launches sooner waits for the last, so it takes all of them to show it.
        for _ in range(STRAY_CHECKS):
            self.warm_call()
            if self.lockstep.any(self._waits[-1] <= explained):
                return None
        return min(self._waits[-STRAY_CHECKS:])
