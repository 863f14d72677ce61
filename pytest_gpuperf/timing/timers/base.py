"""What every timer has in common."""

import gc
from abc import ABC, abstractmethod
from typing import NamedTuple

from ... import clock
from ...devices.cpu import Device
from ...records import Note
from ..subject import Subject

__tracebackhide__ = True
WATCHED = 2
"""Memory is read around this many samples, since the first may allocate for good."""


class Sample(NamedTuple):
    seconds: float | None
    """The time of one call, or None if this attempt cannot be trusted."""
    calls: int = 1
    """How many calls it stands for, counted against ``max_iters``."""


class Timer(ABC):
    """Measures one subject. Warmup and stopping rules live elsewhere."""

    needs_cuda = False
    default_l2 = "warm"
    includes_host = True
    """Whether the host's speed shows in the samples."""
    max_samples = 2000
    can_pause = True
    """Whether another timer may work between two of its samples."""

    def __init__(self, subject: Subject, device: Device, l2: str) -> None:
        self.subject = subject
        self.device = device
        self.l2 = l2
        self.cold = l2 != "warm"
        self.lockstep = subject.lockstep
        self.host_times: list[float] = []
        """How long calls took to return, where that differs from how long their work took."""
        self.peak_bytes: int | None = None
        """The most device memory that one call took, above what was in use when it began."""
        self.returned_after_s = 0.0
        self._level: int | None = None
        self._watched = 0

    def prepare(self) -> None:
        """Set up a sample, and flush."""
        self.subject.prepare()
        if self.subject.setup:
            self.device.synchronize()  # Setup may have used other streams.
        self.device.flush_l2(self.l2)  # After setup, whose writes would land in L2 again.
        if self._watched < WATCHED:
            self._watched += 1
            self._level = self.device.reset_peak()

    def line_up(self) -> None:
        """Start with the other ranks, once every device has finished preparing."""
        if self.lockstep.active:
            self.device.synchronize()
            self.lockstep.start()

    def wait_for_call(self) -> None:
        """Wait for the device. The first call shows whether there are others to wait for."""
        if self.subject.calls == 1:
            self.device.look_around()
        self.device.synchronize()

    def watched_sample(self, room: int) -> Sample:
        """Also reads the peak. A collection would free older garbage meanwhile, and hide that much of it."""
        pauses = self.device.asynchronous and self._watched < WATCHED and gc.isenabled()
        if pauses:
            gc.disable()
        try:
            sample = self.sample(room)
        finally:
            if pauses:
                gc.enable()
        if self._level is not None:
            self.peak_bytes = max(0, self.device.peak() - self._level)
            self._level = None
        return sample

    def warm_call(self) -> float:
        """Make one untimed call, wait for the device, and return how long that took on the host's clock."""
        self.subject.prepare()
        began = clock.now()
        self.subject.call()
        self.returned_after_s = clock.now() - began
        self.wait_for_call()
        return clock.now() - began

    def begin(self, room: int) -> int:
        """Get ready for samples of at most ``room`` calls, and return how many calls made here will be timed."""
        return 0

    @abstractmethod
    def sample(self, room: int) -> Sample:
        """Take one sample, of at most ``room`` calls."""

    def end(self, samples: list[float]) -> list[float]:
        """Finish a pass, and return its final samples."""
        return samples

    def close(self) -> None:  # noqa: B027
        """Release everything. Called after a failure too."""

    def notes(self, median_s: float) -> list[Note]:
        return []
