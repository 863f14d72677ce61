"""A finite spin kernel that holds a stream while the host queues work behind it, and the events that time that work."""

import functools
import os
from collections.abc import Callable

import torch

from .. import clock, stats
from ..errors import GpuperfError
from ..records import LAUNCHES_IN_PROBE

CALIBRATION_CYCLES = 400_000
FIRST_WAKE_S = 0.2
LATER_WAKE_S = 1.0
"""The clock stays low for a while after a benchmark that met the power cap."""
LONG_SPIN_S = 0.005
LATE = 1.05


def launches_block() -> str | None:
    """The variable, if any, that makes every launch wait for the device, and so defeats any blocker."""
    names = ("CUDA_LAUNCH_BLOCKING", "HIP_LAUNCH_BLOCKING", "AMD_SERIALIZE_KERNEL")
    honoured = names if torch.version.hip else names[:1]
    return next((name for name in honoured if os.environ.get(name, "0") not in ("", "0")), None)


class Stopwatch:
    """A pair of timing events, tied to the current device."""

    def __init__(self) -> None:
        self.start, self.stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # The driver creates an event when it is first recorded, which must not happen inside a sample.
        self.start.record()
        self.stop.record()

    def seconds(self) -> float:
        return max(float(self.start.elapsed_time(self.stop)) / 1000, 1e-9)


class Blocker:
    def __init__(self) -> None:
        self._watch = Stopwatch()
        with torch.inference_mode(False):
            self._tiny = torch.zeros(1, dtype=torch.float32, device="cuda").neg_()  # Loads that kernel now.
        self._rate = 2e9
        self._best_rate = 0.0
        self.empty_s = 0.0
        """What the events read with nothing between them."""
        self.floor_s = 0.0
        """What they read around a kernel that does nothing."""
        self.latency_s = 0.0
        """How long the host waits for that kernel on an idle device."""

    def is_empty(self, seconds: float) -> bool:
        """Whether a reading is clearly less than any kernel gives."""
        gap = self.floor_s - self.empty_s
        return gap > 0.5e-6 and seconds <= self.empty_s + gap / 4

    def hold(self, seconds: float) -> None:
        torch.cuda._sleep(round(seconds * self._rate))

    def time(self, enqueue: Callable[[], object], first_hold_s: float = 2e-4) -> float:
        """Time some of our own work, queued behind a hold that is known to have been long enough."""
        stream = torch.cuda.current_stream()
        watch = self._watch
        for hold_s in (first_hold_s, 2e-3, 1e-2, 5e-2):
            self.hold(hold_s)
            watch.start.record(stream)
            enqueue()
            watch.stop.record(stream)
            held = not watch.start.query()
            stream.synchronize()
            if held or launches_block():
                break
        return watch.seconds()

    def spin_time(self) -> float:
        """The time of a fixed number of cycles, which follows the SM clock."""
        return self.time(lambda: torch.cuda._sleep(CALIBRATION_CYCLES))

    def tiny_launches(self) -> float:
        """The time of a few kernels that do next to nothing. It shows this process's gap between launches."""

        def enqueue() -> None:
            for _ in range(LAUNCHES_IN_PROBE):
                self._tiny.neg_()

        return stats.median([self.time(enqueue, 5e-4) for _ in range(3)])

    def runs_long(self) -> bool:
        """Whether long spins keep ending late, as they do when the card is time-sliced with a busy process."""
        for _ in range(3):
            short_s = min(self.spin_time(), self.spin_time())  # Afresh, since a power cap moves the clock.
            cycles = round(CALIBRATION_CYCLES * LONG_SPIN_S / short_s)
            if self.time(functools.partial(torch.cuda._sleep, cycles)) < LATE * LONG_SPIN_S:
                return False
        return True

    def wake(self) -> None:
        """Keep the device busy until its clock is as high as it has been seen, and calibrate the hold to it."""
        first = not self._best_rate
        began = clock.now()
        while True:
            self._rate = CALIBRATION_CYCLES / self.spin_time()
            if not 1e6 < self._rate < 1e11:
                raise GpuperfError("torch.cuda._sleep does not hold this device's streams; use method='wall'")
            if clock.now() - began >= (FIRST_WAKE_S if first else LATER_WAKE_S):
                self._best_rate = self._rate
                break
            if not first and self._rate >= 0.98 * self._best_rate:
                self._best_rate = max(self._best_rate, self._rate)
                break
            self.hold(0.005)
        if first:
            self.empty_s = stats.median([self.time(lambda: None) for _ in range(15)])
            self.floor_s = stats.median([self.time(lambda: torch.cuda._sleep(0)) for _ in range(15)])
            self.latency_s = stats.median([self._round_trip() for _ in range(15)])

    def _round_trip(self) -> float:
        torch.cuda._sleep(0)
        began = clock.now()
        torch.cuda.synchronize()
        return clock.now() - began
