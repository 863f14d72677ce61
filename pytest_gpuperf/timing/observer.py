"""The seam through which iteration reports watch a measurement. This base class watches nothing."""

import contextlib
from dataclasses import dataclass
from typing import Literal

Phase = Literal["warmup", "timed", "other"]


@dataclass
class Step:
    """One thing that the sampler does, which makes any number of calls. Times are those of one call."""

    phase: Phase
    is_sample: bool
    calls: int = 0
    device_s: float | None = None
    host_s: float | None = None


class Observer:
    def room(self, wanted: int) -> int:
        """How many calls the next sample may hold. 0 asks for an untimed call in its place."""
        return wanted

    def step(self, step: Step) -> contextlib.AbstractContextManager[object]:
        return contextlib.nullcontext()

    def stand_back(self) -> None:
        """Ask for no more untimed calls: they have used up a whole pass."""
