"""Releasing a rank that is blocked on another, which has failed, skipped or died and will never answer."""

import ctypes
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import torch

from .. import clock
from . import groups

BLOCKED_S, RELEASED_S, LOOK_EVERY_S = 3.0, 5.0, 0.25
IDLE_SHARE = 0.1
LOOKS_FOR_A_HANG = 8
_TORCH = os.path.dirname(torch.__file__) + os.sep
_MEETINGS = {"init_process_group", "new_group"}


class Gone(NamedTuple):
    rank: int
    cause: str
    has_failed: bool
    counts: Mapping[str, int] | None
    """How many operations it began in each group during this test, where that can be compared."""


class Situation(NamedTuple):
    rank: int
    timeout_s: float
    closed: str | None
    """The cause for which the groups must be closed at once."""
    phase: Literal["test", "teardown", None] = None
    """None while none of the user's code is running."""
    gone: Sequence[Gone] = ()
    counts: Mapping[str, int] = {}
    partners: Collection[int] = ()
    calls: int = 0
    """Those of the measurement that it has with these partners."""


class _Moment(NamedTuple):
    what: object
    at: float
    cpu_s: float

    def until(self, what: object) -> "_Moment":
        return self if what == self.what else _Moment(what, clock.real_now(), clock.real_cpu())

    @property
    def age_s(self) -> float:
        return clock.real_now() - self.at


class Watchdog:
    """While every rank is there, its thread wakes only a few times in each ``rank_timeout``."""

    def __init__(
        self, situation: Callable[[], Situation], on_closing: Callable[[str], None], give_up: Callable[[str], None]
    ) -> None:
        self._situation, self._on_closing, self._give_up = situation, on_closing, give_up
        self._main, self._news = threading.get_ident(), threading.Event()
        self.wake = self._news.set

    def start(self) -> None:
        threading.Thread(target=self._watch, name="gpuperf-watchdog", daemon=True).start()

    def _watch(self) -> None:
        still = doomed = closed = _Moment(None, 0.0, 0.0)
        while True:
            self._news.clear()
            found = self._situation()
            is_uneasy = found.phase and (found.gone or found.closed)
            still = still.until((self._stack(), groups.counts(), found.calls) if is_uneasy or found.partners else None)
            doomed = doomed.until(next((each.cause for each in found.gone if each.has_failed), None))
            cause = found.closed or (
                found.phase and (self._blocked_on(found, still) or self._hung(found, still, doomed))
            )
            if cause and cause != closed.what:
                self._on_closing(cause)
                # In a thread of its own, since NCCL's abort can block too.
                threading.Thread(target=groups.close_all, daemon=True).start()
            closed = closed.until(cause)
            is_stuck = found.phase == "teardown" and still.age_s >= RELEASED_S and self._is_waiting(still)
            if cause and closed.age_s >= RELEASED_S and (found.phase == "test" or is_stuck):
                self._give_up(cause)
            self._news.wait(LOOK_EVERY_S if is_uneasy or cause else found.timeout_s / LOOKS_FOR_A_HANG)

    def _stack(self) -> list[tuple[str, str, int]]:
        """The main thread's, innermost first."""
        frames = traceback.walk_stack(sys._current_frames().get(self._main))
        return [(frame.f_code.co_filename, frame.f_code.co_name, frame.f_lasti) for frame, _ in frames]

    def _is_communicating(self) -> bool:
        return self._stack()[0][0].startswith(f"{_TORCH}distributed")

    def _is_waiting(self, still: _Moment) -> bool:
        is_idle = clock.real_cpu() - still.cpu_s < IDLE_SHARE * still.age_s
        return groups.waits_on_device() or (is_idle and self._stack()[0][0].startswith(_TORCH))

    def _hung(self, found: Situation, still: _Moment, doomed: _Moment) -> str | None:
        if doomed.what and found.phase == "test" and doomed.age_s >= found.timeout_s:
            return str(doomed.what)
        # One that merely waits speaks later, so that the one which it waits for is named.
        if found.partners and still.age_s >= found.timeout_s * (1.25 if self._is_communicating() else 1):
            file, name, _ = self._stack()[0]
            where = f"in {name} of {os.path.basename(file)}"
            return f"rank {found.rank} has hung {where} for {found.timeout_s:g} s, which is rank_timeout"
        return None

    def _blocked_on(self, found: Situation, still: _Moment) -> str | None:
        if not found.gone or still.age_s < BLOCKED_S:
            return None
        stack, ranks = self._stack(), {name: each for name, (each, _) in groups.counts().items()}
        is_meeting = any(file.startswith(_TORCH) and name in _MEETINGS for file, name, _ in stack)
        for rank, cause, has_failed, theirs in found.gone:
            is_ahead = theirs is not None and any(
                rank in ranks.get(name, ()) and count > theirs.get(name, 0) for name, count in found.counts.items()
            )
            is_unanswered = (is_ahead or rank in found.partners) and self._is_waiting(still)
            if is_meeting or is_unanswered or (has_failed and self._is_communicating()):
                return cause
        return None


def outlive_torchrun() -> None:
    """It ends every rank as soon as one has ended badly, before any could say why."""
    # The signal module works in the main thread only.
    ctypes.pythonapi.PyOS_setsig(int(signal.SIGTERM), ctypes.c_void_p(int(signal.SIG_IGN)))
