"""Whether a card is fit to be measured on, and waiting until it is. A process that merely has it open does no harm.

A container may hide other processes, so a busy one is found by its effects: a spin that runs long because the card is
time-sliced, or utilisation that stays high while we rest.
"""

import math
from collections.abc import Callable

from .. import clock
from ..notes import note
from ..records import Note
from .blocker import Blocker
from .nvml import Monitor

SPIN_EVERY_S = 0.1
BUSY_PERCENT = 25
"""More than a display takes."""
REST_S = 1.5
"""NVML averages over up to a second, and our own work counts."""
REST_EVERY_S = 20.0
POLL_S = 0.05
PATIENCE_S = 30.0
BUSY = note(
    "other-process",
    "another process was keeping the GPU busy (see nvidia-smi); stop it, or choose another --gpuperf-device",
)


class Availability:
    def __init__(self, monitor: Monitor, blocker: Blocker) -> None:
        self._monitor = monitor
        self._blocker = blocker
        self._spun_at = self._rested_at = -math.inf
        self._sliced = self._used = self._gave_up = False
        self._processes: int | None = None

    def wait(self, waiting: Callable[[], None]) -> None:
        """Wait for a busy or hot card. After one wait in vain, there is no other until the card has been free."""
        began = clock.now()
        while self._is_sliced() or self._is_used() or self._monitor.slowdowns():
            if self._gave_up or clock.now() - began >= PATIENCE_S:
                self._gave_up = True
                return
            waiting()
            clock.sleep(10 * POLL_S)
        self._gave_up = False

    def notes(self) -> list[Note]:
        busy = [BUSY] if self._is_sliced() or self._used else []
        return [*busy, *self._monitor.notes()]

    def _is_sliced(self) -> bool:
        if self._sliced or clock.now() >= self._spun_at + SPIN_EVERY_S:
            self._sliced = self._blocker.runs_long()
            self._spun_at = clock.now()
            if self._sliced:
                self._rested_at = -math.inf  # One lucky spin must not end a wait.
        return self._sliced

    def _is_used(self) -> bool:
        processes = self._monitor.processes()
        if self._used or (processes or 0) > (self._processes or 0) or clock.now() >= self._rested_at + REST_EVERY_S:
            self._used = self._stays_busy()
            self._rested_at = clock.now()
        self._processes = processes
        return self._used

    def _stays_busy(self) -> bool:
        until = clock.now() + REST_S
        while (self._monitor.utilisation() or 0) > BUSY_PERCENT:
            if clock.now() >= until:
                return True
            clock.sleep(POLL_S)
        return False
