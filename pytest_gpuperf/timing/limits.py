"""When to stop warming up and when to stop sampling. These rules see only numbers."""

from collections.abc import Sequence
from dataclasses import dataclass

from .. import stats

WARMUP_CAP_S = 1.0
WINDOW_S = 0.010
WINDOW_CALLS = 3
DEVICE_WINDOW_S = 0.002
"""Our own kernels have raised the clock already, and the host's caches are not in the time."""
STILL_FALLING = 0.98

DEFAULT_MAX_S = 0.1
IN_TURNS_MAX_S = 0.04
"""Implementations that take turns are spread over the time of all of them."""
STRETCHED_MAX_S = 2.0
WANTED_SAMPLES = 5
PRECISE_SAMPLES = 10
PRECISE_SHARE = 0.1
PRECISE_AFTER_S = 0.05
DEVICE_PRECISE_AFTER_S = 0.007

LONG_CALL_S = 1.5e-3
"""Above this, one sample is enough for a turn."""
SLOW_CALL_S = 0.05
"""Above this the caches do not matter, so no call is spent on refilling them."""


class Warmup:
    """Told about each finished call, says whether another is due."""

    def __init__(self, ms: float | None, iters: int | None, window_s: float = WINDOW_S) -> None:
        self._window_s = window_s
        self._automatic = ms is None and iters is None
        # A limit of 0 is not in force. It must never enter a min() with the other one.
        self._seconds = ms / 1000 if ms else None
        self._iters = iters or None
        self._calls = 0
        self._window: list[float] = []
        self._window_began = 0.0
        self._best: float | None = None
        self.done = not (self._automatic or self._seconds or self._iters)
        self.cut_short = False

    def add(self, seconds: float, elapsed: float) -> None:
        """Count a call that took ``seconds`` and ended ``elapsed`` after the first call did."""
        self._calls += 1
        if self._automatic:
            steady = self._calls > 1 and self._settled(seconds, elapsed)
            self.cut_short = not steady and elapsed >= WARMUP_CAP_S
            self.done = steady or self.cut_short
        else:
            called_enough = self._iters is not None and self._calls >= self._iters
            self.done = called_enough or (self._seconds is not None and elapsed >= self._seconds)

    def _settled(self, seconds: float, elapsed: float) -> bool:
        """Steady means that a whole window of calls was no faster than the best window before it."""
        self._window.append(seconds)
        if len(self._window) < WINDOW_CALLS or elapsed - self._window_began < self._window_s:
            return False
        best = self._best
        typical = self._best = stats.median(self._window)
        self._window = []
        self._window_began = elapsed
        return best is not None and typical >= best * STILL_FALLING


@dataclass
class Sampling:
    """The caps on one pass of samples, and the precision at which it may end sooner."""

    max_ms: float | None
    max_iters: int | None
    tolerance: float
    least: int = 1
    """Samples that are taken whatever the time or the precision."""
    usual_s: float = DEFAULT_MAX_S
    _next_check: int = PRECISE_SAMPLES

    def room(self, calls: int) -> int:
        """The most calls that the next sample may use. Under a cap, enough are left for ten samples."""
        if self.max_iters is None:
            return 1_000_000
        return max(1, min(self.max_iters - calls, self.max_iters // PRECISE_SAMPLES))

    def done(self, samples: Sequence[float], calls: int, elapsed: float, *, on_device: bool = False) -> bool:
        if not samples or (len(samples) < self.least and (self.max_iters is None or calls < self.max_iters)):
            return False
        if self.capped(len(samples), calls, elapsed):
            return True
        if on_device and self.max_ms is None and self.max_iters is None:
            # Processes differ by more than further samples would settle, so the longer it takes, the less is asked.
            share = min(PRECISE_SHARE * (elapsed / DEVICE_PRECISE_AFTER_S) ** 3, 1.0)
            return elapsed >= DEVICE_PRECISE_AFTER_S and self._precise(samples, share)
        return elapsed >= PRECISE_AFTER_S and self._precise(samples, PRECISE_SHARE)

    def capped(self, samples: int, calls: int, elapsed: float) -> bool:
        by_default = self.max_ms is None and elapsed >= (self.usual_s if samples >= WANTED_SAMPLES else STRETCHED_MAX_S)
        return by_default or self.is_at_given_cap(calls, elapsed)

    def is_at_given_cap(self, calls: int, elapsed: float) -> bool:
        is_spent = self.max_iters is not None and calls >= self.max_iters
        return is_spent or (self.max_ms is not None and elapsed >= self.max_ms / 1000)

    def _precise(self, samples: Sequence[float], share: float) -> bool:
        """Whether the median is known to within this share of the tolerance."""
        if len(samples) < self._next_check:
            return False
        self._next_check = len(samples) + 1 + len(samples) // 8  # Sorting after every sample would cost too much.
        low, high = stats.median_interval(samples)
        return (high - low) / 2 <= stats.median(samples) * self.tolerance * share
