"""One run of one test on all ranks: it has one outcome, and ends on all of them when one goes."""

import contextlib
import ctypes
import re
import signal
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from ..store.codec import from_json, to_json
from ..timing.subject import Subject
from . import departures, groups
from .departures import Departure
from .job import Job, Visit
from .merging import Measured
from .team import Team

__tracebackhide__ = True
FROZEN_S = 15.0
"""Once the groups are closed, each rank's watchdog answers for it well within this."""
Phase = Literal["setup", "call", "teardown", None]
"""None while none of the user's code is running."""
Describe = Callable[[BaseException | None], Departure]


class SharedTest:
    def __init__(self, job: Job, visit: Visit) -> None:
        self.job = job
        self.visit = visit
        self.timeout_s = job.timeout_s
        self.phase: Phase = None
        self.team: Team | None = None
        self._board = job.board
        self._counts_at_call: dict[str, int] | None = None
        self._joined = Counter[str]()
        self._partners: set[int] = set()
        self._is_uneven = False
        self._closed_group: object = None

    def _enter(self, phase: Phase) -> None:
        self.phase = phase
        self._board.news.set()

    def begin_setup(self) -> None:
        self._board.post("at", self.visit.key)
        self._enter("setup")

    def begin_call(self) -> None:
        self._counts_at_call = {name: count for name, (_, count) in groups.counts().items()}
        self._enter("call")

    def begun(self) -> dict[str, int]:
        """How many operations this rank has begun in each group since the call began."""
        if self._counts_at_call is None:
            return {}
        return {name: count - self._counts_at_call.get(name, 0) for name, (_, count) in groups.counts().items()}

    @contextlib.contextmanager
    def in_step(self, name: str, subjects: Sequence[Subject], timeout_s: float, describe: Describe) -> Iterator[Team]:
        """Around every call of one measurement."""
        common = re.sub(r"\d", "", name)  # It may have the rank in it.
        team = self.team = Team(self.job, self.visit, name, f"{common}#{self._joined[common]}", subjects, timeout_s)
        self.timeout_s = timeout_s
        self._board.news.set()
        departure = describe(None)
        try:
            yield team
        except BaseException as error:
            departure = describe(error)
            raise
        finally:
            self.team = None
            self._joined[common] += team.has_joined
            self._is_uneven |= team.is_point_to_point
            self._partners.update(team.members if team.active else team.partners)
            team.close(departure)
            if team.is_overdue:
                self.announce_closing(departure.cause)

    def offer(self, measured: Measured) -> None:
        """Before leaving a test that has passed."""
        self._board.post(f"measured {self.visit}", to_json(measured))

    def offered(self) -> dict[int, Measured]:
        said = {rank: self._board.read(rank, f"measured {self.visit}") for rank in self._board.ranks}
        return {rank: from_json(Measured, each) for rank, each in said.items() if each}

    def leave(self, departure: Departure, *, for_reruns: bool = False) -> None:
        self._enter("teardown")
        visit = Visit(self.visit.key, None) if for_reruns else self.visit
        self._board.post(f"left {visit}", departure._replace(counts=self.begun(), is_uneven=self._is_uneven))

    def wait_for_all(self, visit: Visit) -> dict[int, Departure]:
        """How each rank left this test, or an earlier one."""
        board = self._board
        phase = self.phase

        def pending() -> set[int]:
            return {rank for rank in board.links if not self.job.departure(rank, visit)}

        self.phase = None
        board.wait(lambda: not pending() or self.why_closed())
        if not board.wait(lambda: not pending(), FROZEN_S):
            board.dead |= pending()
        self.phase = phase
        found = {rank: self.job.departure(rank, visit) for rank in board.ranks}
        return {rank: each for rank, each in found.items() if each}

    def settle(self, own: Departure) -> Departure | None:
        """Leave and wait for the others. Returns how the test must end, if not as it did."""
        self.leave(own)
        if not self._board.links:
            return None
        gone = self.wait_for_all(self.visit)
        unanswering = departures.unanswering(gone)
        if unanswering and not self.why_closed():
            self.announce_closing(unanswering.cause)
            groups.close_all()
        cause = self.why_closed()
        if not cause:
            return departures.imposed(own, gone, self._partners)
        is_to_blame = own.outcome == "failed" and own.cause == cause and not own.was_abandoned
        return None if is_to_blame else Departure("failed", cause)

    def announce_closing(self, cause: str) -> None:
        """Have every rank's watchdog close its process groups."""
        if self._board.dead:
            outlive_torchrun()
        self._closed_group = groups.default()
        self._board.post(f"closed {self.visit}", cause)
        self._board.news.set()

    def why_closed(self) -> str | None:
        causes = [self._board.read(rank, f"closed {self.visit}") for rank in (self._board.rank, *self._board.links)]
        causes += [f"rank {rank} died" for rank in sorted(self._board.dead)]
        return next(filter(None, causes), None)

    def why_no_more_tests(self) -> str | None:
        has_closed_group = self._closed_group is not None and groups.default() is self._closed_group
        return self.why_closed() if self._board.dead or has_closed_group else None


def outlive_torchrun() -> None:
    """It ends every rank as soon as one has ended badly, before any could say why."""
    # The signal module works in the main thread only.
    ctypes.pythonapi.PyOS_setsig(int(signal.SIGTERM), ctypes.c_void_p(int(signal.SIG_IGN)))
