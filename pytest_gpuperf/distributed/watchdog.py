"""Releasing a rank that is blocked on another, which has failed, skipped or died and will never answer."""

import os
import sys
import threading
import traceback
from collections.abc import Callable

import torch

from .. import clock
from ..timing import subject
from . import groups
from .departures import Departure
from .shared_test import SharedTest

BLOCKED_S = 3.0
RELEASED_S = 5.0
LOOK_EVERY_S = 0.25
IDLE_SHARE = 0.1
LOOKS_FOR_A_HANG = 8
_TORCH = os.path.dirname(torch.__file__) + os.sep
_OUR_WAITS = os.path.join(os.path.dirname(subject.__file__), "unfinished.py")
"""Not imported, as a torch that was built without torch.distributed cannot load it."""
_MEETINGS = {"init_process_group", "new_group"}


class _Lasting:
    """How long something has stayed the same."""

    what: object = None
    since = cpu_s = 0.0

    def see(self, what: object) -> None:
        if what != self.what:
            self.what = what
            self.since = clock.real_now()
            self.cpu_s = clock.real_cpu()

    @property
    def age_s(self) -> float:
        return clock.real_now() - self.since


class Watchdog:
    """While every rank is there, its thread wakes only a few times in each ``rank_timeout``."""

    def __init__(self, current: Callable[[], SharedTest], give_up: Callable[[str], None]) -> None:
        self._current = current
        self._give_up = give_up
        self._main = threading.get_ident()
        self._still, self._failure, self._closed = _Lasting(), _Lasting(), _Lasting()

    def start(self) -> None:
        threading.Thread(target=self._watch, name="gpuperf-watchdog", daemon=True).start()

    def _watch(self) -> None:
        news = self._current().job.board.news
        while True:
            news.clear()
            test = self._current()
            is_uneasy = self._look(test)
            news.wait(LOOK_EVERY_S if is_uneasy else test.timeout_s / LOOKS_FOR_A_HANG)

    def _look(self, test: SharedTest) -> bool:
        gone = _gone(test)
        cause = test.why_closed()
        team = test.team
        has_partners = bool(team and team.partners)
        is_watched = test.phase and (gone or cause or has_partners)
        self._still.see((self._stack(), groups.counts(), team and team.calls) if is_watched else None)
        self._failure.see(next((each.cause for each in gone.values() if each.outcome == "failed"), None))
        cause = cause or self._blocked_on(test, gone) or self._hung(test, has_partners)
        if cause and cause != self._closed.what:
            test.announce_closing(cause)
            threading.Thread(target=groups.close_all, daemon=True).start()  # NCCL's abort can block too.
        self._closed.see(cause)
        if cause and self._closed.age_s >= RELEASED_S and self._is_stuck(test):
            self._give_up(cause)
        return bool(gone or cause)

    def _stack(self) -> list[tuple[str, str, int]]:
        """The main thread's, innermost first."""
        frames = traceback.walk_stack(sys._current_frames().get(self._main))
        return [(frame.f_code.co_filename, frame.f_code.co_name, frame.f_lasti) for frame, _ in frames]

    def _is_communicating(self) -> bool:
        return self._stack()[0][0].startswith((f"{_TORCH}distributed", _OUR_WAITS))

    def _is_waiting(self) -> bool:
        is_idle = clock.real_cpu() - self._still.cpu_s < IDLE_SHARE * self._still.age_s
        return groups.waits_on_device() or (is_idle and self._stack()[0][0].startswith((_TORCH, _OUR_WAITS)))

    def _is_stuck(self, test: SharedTest) -> bool:
        if test.phase == "teardown":
            return self._still.age_s >= RELEASED_S and self._is_waiting()
        return test.phase is not None

    def _hung(self, test: SharedTest, has_partners: bool) -> str | None:
        if self._failure.what and test.phase in ("setup", "call") and self._failure.age_s >= test.timeout_s:
            return str(self._failure.what)
        # One that merely waits speaks later, so that the one which it waits for is named.
        if has_partners and self._still.age_s >= test.timeout_s * (1.25 if self._is_communicating() else 1):
            file, name, _ = self._stack()[0]
            where = f"in {name} of {os.path.basename(file)}"
            return f"rank {test.job.board.rank} has hung {where} for {test.timeout_s:g} s, which is rank_timeout"
        return None

    def _blocked_on(self, test: SharedTest, gone: dict[int, Departure]) -> str | None:
        if not gone or self._still.age_s < BLOCKED_S:
            return None
        is_meeting = any(file.startswith(_TORCH) and name in _MEETINGS for file, name, _ in self._stack())
        for rank, departure in gone.items():
            is_unanswered = _is_needed(test, rank, departure) and self._is_waiting()
            if is_meeting or is_unanswered or (departure.outcome == "failed" and self._is_communicating()):
                return departure.cause
        return None


def _gone(test: SharedTest) -> dict[int, Departure]:
    """The ranks that this one could be waiting for in vain."""
    found = {}
    for rank in test.job.board.links if test.phase else ():
        departure = test.job.departure(rank, test.visit)
        if departure is None:
            continue
        if test.phase == "call" or test.job.has_ended(rank) or (test.phase, departure.outcome) == ("setup", "failed"):
            found[rank] = departure
    return found


def _is_needed(test: SharedTest, rank: int, departure: Departure) -> bool:
    """Whether it is a partner in the measurement, or has left out an operation that this rank has begun."""
    team = test.team
    if team and rank in team.partners:
        return True
    begun = test.begun() if test.phase == "call" else {}
    shared = [name for name, (ranks, _) in groups.counts().items() if rank in ranks]
    return any(begun.get(name, 0) > departure.counts.get(name, 0) for name in shared)
