"""Releasing a rank that is blocked on another, which has failed, skipped or died and will never answer."""

import ctypes
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

from .. import clock
from . import groups

BLOCKED_S, RELEASED_S, LOOK_EVERY_S = 3.0, 5.0, 0.25
_TORCH = os.path.dirname(torch.__file__) + os.sep
_MEETINGS = {"init_process_group", "new_group"}


class Gone(NamedTuple):
    rank: int
    cause: str
    has_failed: bool
    counts: Mapping[str, int] | None
    """How many operations it began in each group during this test, where that can be compared."""


class Situation(NamedTuple):
    gone: list[Gone]
    counts: Mapping[str, int]
    partners: set[int]
    closed: str | None
    """The cause for which the groups must be closed at once."""
    is_in_test: bool
    """This rank may be running the user's code."""


class Watchdog:
    """Its thread sleeps for as long as every rank is there."""

    def __init__(
        self, situation: Callable[[], Situation], on_closing: Callable[[str], None], give_up: Callable[[str], None]
    ) -> None:
        self._situation, self._on_closing, self._give_up = situation, on_closing, give_up
        self._main, self._news = threading.get_ident(), threading.Event()
        self.wake = self._news.set

    def start(self) -> None:
        threading.Thread(target=self._watch, name="gpuperf-watchdog", daemon=True).start()

    def _watch(self) -> None:
        place, since, closed = None, 0.0, None
        while True:
            self._news.clear()
            now, found = clock.real_now(), self._situation()
            here = self._place() if found.is_in_test and (found.gone or found.closed) else None
            place, since = here, since if here == place else now
            cause = found.closed or (self._blocked_on(found) if here and now - since >= BLOCKED_S else None)
            if cause and cause != closed:
                closed, since = cause, now
                self._on_closing(cause)
                # In a thread of its own, since NCCL's abort can block too.
                threading.Thread(target=groups.close_all, daemon=True).start()
            elif cause and here and now - since >= RELEASED_S and self._is_waiting():
                self._give_up(cause)
            self._news.wait(LOOK_EVERY_S if here else None)

    def _stack(self) -> list[tuple[str, str, int]]:
        """The main thread's, innermost first."""
        frames = traceback.walk_stack(sys._current_frames().get(self._main))
        return [(frame.f_code.co_filename, frame.f_code.co_name, frame.f_lasti) for frame, _ in frames]

    def _place(self) -> object:
        return self._stack(), groups.counts()

    def _is_waiting(self) -> bool:
        return self._stack()[0][0].startswith(_TORCH) or groups.waits_on_device()

    def _blocked_on(self, found: Situation) -> str | None:
        stack, ranks = self._stack(), {name: each for name, (each, _) in groups.counts().items()}
        is_meeting = any(file.startswith(_TORCH) and name in _MEETINGS for file, name, _ in stack)
        is_communicating = stack[0][0].startswith(f"{_TORCH}distributed")
        for rank, cause, has_failed, theirs in found.gone:
            is_ahead = theirs is not None and any(
                rank in ranks.get(name, ()) and count > theirs.get(name, 0) for name, count in found.counts.items()
            )
            is_unanswered = (is_ahead or rank in found.partners) and self._is_waiting()
            if is_meeting or is_unanswered or (has_failed and is_communicating):
                return cause
        return None


def outlive_torchrun() -> None:
    """It ends every rank as soon as one has died, before any could say why. ``signal`` is for the main thread only."""
    ctypes.pythonapi.PyOS_setsig(int(signal.SIGTERM), ctypes.c_void_p(int(signal.SIG_IGN)))
