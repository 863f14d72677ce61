"""Giving a test one outcome on every rank, and ending it on all of them when one goes."""

import contextlib
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pytest
from _pytest.skipping import xfailed_key

from ...distributed import groups, watchdog
from ...distributed.team import Abandoned, Departure, Team, Terms
from ...distributed.watchdog import Gone, Situation, Watchdog
from .. import selection
from ..attempt import ATTEMPT
from ..context import Context
from ..request import Request
from . import departures, ending, merging
from .job import Job

__tracebackhide__ = True
CLOSED = "closed"
FROZEN_S = 15.0
"""Once the groups are closed, each rank's watchdog answers for it well within this."""


@dataclass
class _Test:
    item: pytest.Item
    key: str
    attempt: int
    timeout_s: float
    counts: dict[str, int] | None = None
    """Each group's count of operations as the call began."""
    names: Counter[str] = field(default_factory=Counter)
    partners: set[int] = field(default_factory=set)
    team: Team | None = None
    has_left: bool = False
    is_uneven: bool = False
    """It sends and receives, so ranks may rightly differ in their counts."""

    @property
    def topic(self) -> str:
        return f"left {self.key} {self.attempt}"

    def begun(self) -> dict[str, int]:
        before = self.counts
        return {} if before is None else {name: n - before.get(name, 0) for name, (_, n) in groups.counts().items()}


class Ranks:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._watchdog = Watchdog(self._situation, self._closing, self._give_up)
        self.job = Job(context, self._watchdog.wake, self._watchdog.start)
        self.board = self.job.board
        self._test: _Test | None = None
        self._unwaited: _Test | None = None
        self._is_waiting = False
        self._closed: tuple[str, object] | None = None
        """The cause, and the default group of that time."""

    @contextlib.contextmanager
    def in_step(self, requests: Sequence[Request]) -> Iterator[None]:
        """Around every call that one use of a fixture makes."""
        test, first = self._test, requests[0]
        if test is None or test.team or not (groups.default() or self.board.links):
            yield
            return
        settings = first.resolved(self._context.settings_for(first.item))
        if settings.ranks == "alone":
            yield
            return
        name = re.sub(r"\d", "", first.name or "")  # It may have the rank in it.
        terms = Terms(
            f"{test.key} {test.attempt} {name} {test.names[name]}",
            f"{test.key} {test.attempt}::{first.name}",
            settings.rank_timeout,
            settings.ranks == "auto" and None not in (settings.warmup_iters, settings.max_iters),
            self.job.connect,
            lambda rank: self.job.departure(rank, test.key, test.attempt),
        )
        test.team = team = Team(self.board, terms, [each.subject for each in requests])
        for subject in (subject for each in requests for subject in (each.subject, each.versus) if subject):
            subject.lockstep = team
        test.timeout_s, error = settings.rank_timeout, None
        self._watchdog.wake()
        try:
            if settings.ranks == "together" and (self.board.links or groups.is_distributed()):
                self.job.connect()
                team.join(self.board.links)
            yield
        except BaseException as raised:
            error = raised
            raise
        finally:
            test.team = None
            test.names[name] += team.has_joined
            test.is_uneven |= team.is_point_to_point
            test.partners |= team.partners | set(team.members if team.active else ())
            team.close(departures.of(self.board.rank, error))
            if team.is_overdue:
                self._closing(departures.of(self.board.rank, error).cause)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.job.collected(session.items, bool(session.testsfailed))
        self.job.connect_if_launched()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self.job.check_order()
        self._test = test = _Test(
            item, self.job.key(item.nodeid), getattr(item, "execution_count", 1), self._context.settings.rank_timeout
        )
        self.board.post("at", test.key)
        self._watchdog.wake()
        try:
            yield
        except pytest.skip.Exception as skipped:
            # It may have skipped a fixture in which the others wait for it, so it must go on to the next test's.
            self._connect()
            self._leave(test, skipped)
            self.board.post(f"left {test.key}", self.board.read(self.board.rank, test.topic))  # For any rerun too.
            self._unwaited = test
            raise
        except (Exception, pytest.fail.Exception) as error:
            self._settle(test, error)
            raise
        self._connect()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        test, unwaited, self._unwaited = self._test, self._unwaited, None
        assert test is not None
        if unwaited:
            self._wait_for_all(unwaited)
        test.counts = {name: count for name, (_, count) in groups.counts().items()}
        self._watchdog.wake()
        try:
            yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            self._settle(test, error)
            raise
        self._settle(test, None)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        self._watchdog.wake()
        try:
            yield
        finally:
            if self.board.dead or (self._closed and groups.default() is self._closed[1] is not None):
                cause = self._why_closed() or (self._closed or [""])[0]
                item.session.shouldfail = f"gpuperf: {cause}, which leaves the ranks unable to go on"
            self._test, self._closed = None, None

    def _connect(self) -> None:
        self.job.connect_if_launched()
        self.job.check_order()

    def _leave(self, test: _Test, error: BaseException | None) -> None:
        attempt, said = test.item.stash[ATTEMPT], dict[str, Any](departure=departures.of(self.board.rank, error))
        test.has_left = True
        if self.board.links:
            said |= {"counts": test.begun(), "nodeid": _id(test.item)}
            said |= {"results": [(each, each in attempt.failing) for each in attempt.results]}
            said |= {"fail_on": sorted(attempt.fail_on), "may_fail": bool(test.item.stash.get(xfailed_key, None))}
            said |= {"was_abandoned": isinstance(error, Abandoned), "is_uneven": test.is_uneven}
        self.board.post(test.topic, said)

    def _wait_for_all(self, test: _Test) -> None:
        def pending() -> set[int]:
            return {rank for rank in self.board.links if not self.job.departure(rank, test.key, test.attempt)}

        self._is_waiting = True
        try:
            self.board.wait(lambda: not pending() or self._why_closed())
            if not self.board.wait(lambda: not pending(), FROZEN_S):
                self.board.dead |= pending()
        finally:
            self._is_waiting = False

    def _settle(self, test: _Test, error: BaseException | None) -> None:
        """Wait for the others, and raise what the test must end with, unless that is ``error``."""
        self._connect()
        self._leave(test, error)
        if self.board.links:
            self._wait_for_all(test)
        ranks = sorted([self.board.rank, *self.board.links])
        said = {rank: self.board.read(rank, test.topic) or {} for rank in ranks}
        gone = {rank: found for rank in ranks if (found := self.job.departure(rank, test.key, test.attempt))}
        own = gone[self.board.rank]
        if not self._why_closed() and (rank := departures.unanswering(said, gone)) is not None:
            self._closing(gone[rank].cause)
            groups.close_all()
        if closed := self._why_closed():
            if closed != own.cause or own.outcome != "failed" or isinstance(error, Abandoned):
                raise pytest.fail.Exception(f"gpuperf: {closed}", pytrace=False) from None
        elif shared := departures.shared(self.board.rank, error, said, gone, test.partners):
            raise shared from None
        elif error is None and self.board.links:
            merging.merge(test.item.stash[ATTEMPT], {at: said[at] for at in ranks if gone[at].outcome == "passed"})

    def _why_closed(self) -> str | None:
        board, test = self.board, self._test
        said = (board.read(rank, f"{CLOSED} {test.topic}") for rank in (board.rank, *board.links)) if test else ()
        return next(filter(None, said), None) or next((f"rank {rank} died" for rank in sorted(board.dead)), None)

    def _situation(self) -> Situation:
        test, gone, closed = self._test, list[Gone](), self._why_closed()
        if test is None or self._is_waiting:
            return Situation(self.board.rank, self._context.settings.rank_timeout, closed)
        is_calling = test.counts is not None and not test.has_left
        for rank in self.board.links:
            found = self.job.departure(rank, test.key, test.attempt)
            has_failed = found is not None and found.outcome == "failed"
            if found and (is_calling or (has_failed and not test.has_left) or self.job.has_ended(rank)):
                counts = (self.board.read(rank, test.topic) or {}).get("counts", {}) if is_calling else None
                gone.append(Gone(rank, found.cause, has_failed, counts))
        partners, calls = (set(team.partners), team.calls) if (team := test.team) else (set(), 0)
        phase: Any = "teardown" if test.has_left else "test"
        return Situation(
            self.board.rank, test.timeout_s, closed, phase, gone, test.begun() if gone else {}, partners, calls
        )

    def _closing(self, cause: str) -> None:
        if self.board.dead:
            watchdog.outlive_torchrun()
        self._closed = cause, groups.default()
        if self._test:
            self.board.post(f"{CLOSED} {self._test.topic}", cause)
        self._watchdog.wake()

    def _give_up(self, cause: str) -> None:
        if test := self._test:
            self.board.post(test.topic, {"departure": Departure("failed", cause)})
            ending.abruptly(test.item, f"gpuperf: {cause}")


def _id(item: pytest.Item) -> str:
    return selection.plain_id(item.config, item.nodeid)
