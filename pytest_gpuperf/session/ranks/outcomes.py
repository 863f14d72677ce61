"""Giving a test one outcome on every rank, and ending it on all of them when one goes."""

import contextlib
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pytest

from ...errors import GpuperfError, first_line
from ...ranks import groups, watchdog
from ...ranks.team import Abandoned, Departure, Team, Terms
from ...ranks.watchdog import Gone, Situation, Watchdog
from ...records import Result
from ...store.codec import from_json
from .. import selection
from ..attempt import ATTEMPT, Attempt
from ..context import Context
from ..request import Request
from . import ending
from .job import Job

__tracebackhide__ = True
CLOSED = "closed"


@dataclass
class _Test:
    item: pytest.Item
    key: str
    attempt: int
    counts: dict[str, int] | None = None
    """Each group's count of operations as the call began."""
    names: Counter[str] = field(default_factory=Counter)
    partners: set[int] = field(default_factory=set)
    team: Team | None = None
    has_left: bool = False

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
        test.names[name := re.sub(r"\d", "", first.name or "")] += 1  # A name may have the rank in it.
        terms = Terms(
            f"{test.key} {test.attempt} {name} {test.names[name]}",
            settings.rank_timeout,
            settings.ranks == "auto" and None not in (settings.warmup_iters, settings.max_iters),
            self.job.connect,
            lambda rank: self.job.departure(rank, test.key, test.attempt),
        )
        test.team = team = Team(self.board, terms, [each.subject for each in requests])
        for subject in (subject for each in requests for subject in (each.subject, each.versus) if subject):
            subject.lockstep = team
        error: BaseException | None = None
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
            test.partners |= team.partners | set(team.members if team.active else ())
            team.close(self._departure(error))

    def _departure(self, error: BaseException | None) -> Departure:
        who = f"rank {self.board.rank}"
        if error is None:
            return Departure("passed", f"{who} finished the test")
        if isinstance(error, Abandoned):
            return Departure("skipped" if error.departure.outcome == "skipped" else "failed", error.departure.cause)
        if isinstance(error, pytest.skip.Exception):
            return Departure("skipped", f"{who} skipped: {error}")
        if isinstance(error, (GpuperfError, pytest.fail.Exception)):
            return Departure("failed", f"{who} failed: {first_line(error).removeprefix('gpuperf: ')}")
        kind = type(error).__name__
        return Departure("failed", f"{who} raised {kind}" + f": {first_line(error)}" * bool(str(error).strip()))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.job.collected(session.items)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self.job.check_order()
        self._test = test = _Test(item, self.job.key(item), getattr(item, "execution_count", 1))
        self.board.post("at", test.key)
        self._watchdog.wake()
        try:
            yield
        except pytest.skip.Exception as skipped:
            # It may have skipped a fixture in which the others wait for it, so it must go on to the next test's.
            self._leave(test, skipped)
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
        attempt, said = test.item.stash[ATTEMPT], dict[str, Any](departure=self._departure(error))
        test.has_left = True
        if self.board.links:
            said |= {"counts": test.begun(), "nodeid": _id(test.item)}
            said |= {"results": [(each, each in attempt.failing) for each in attempt.results]}
            said |= {"fail_on": sorted(attempt.fail_on)}
        self.board.post(test.topic, said)

    def _wait_for_all(self, test: _Test) -> None:
        self._is_waiting = True
        try:
            self.board.wait(lambda: all(self.job.departure(rank, test.key, test.attempt) for rank in self.board.links))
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
        failures = [gone[rank].cause for rank in ranks if gone[rank].outcome == "failed"]
        if closed := self._why_closed():
            if closed != own.cause or own.outcome != "failed":
                pytest.fail(f"gpuperf: {closed}" + ", while other ranks waited for it" * (not self.board.dead), False)
        elif failures and (own.outcome != "failed" or isinstance(error, Abandoned)):
            raise pytest.fail.Exception(f"gpuperf: {failures[0]}", pytrace=False) from None
        elif error is None and (skips := [gone[at] for at in sorted(test.partners) if gone[at].outcome == "skipped"]):
            pytest.skip(skips[0].cause)
        if isinstance(error, Abandoned):
            raise pytest.skip.Exception(own.cause) from None
        if error is None and self.board.links:
            _merge(test.item.stash[ATTEMPT], [said[rank] for rank in ranks if gone[rank].outcome == "passed"])

    def _why_closed(self) -> str | None:
        board, test = self.board, self._test
        said = (board.read(rank, f"{CLOSED} {test.topic}") for rank in (board.rank, *board.links)) if test else ()
        return next(filter(None, said), None) or next((f"rank {rank} died" for rank in sorted(board.dead)), None)

    def _situation(self) -> Situation:
        test, gone = self._test, list[Gone]()
        if test is None:
            return Situation(gone, {}, set(), self._why_closed(), False)
        is_calling = test.counts is not None and not test.has_left
        for rank in self.board.links:
            found = self.job.departure(rank, test.key, test.attempt)
            if found and (is_calling or found.outcome == "failed" or self.job.has_ended(rank)):
                counts = (self.board.read(rank, test.topic) or {}).get("counts", {}) if is_calling else None
                gone.append(Gone(rank, found.cause, found.outcome == "failed", counts))
        partners = set(test.team.partners) if test.team else set()
        return Situation(gone, test.begun() if gone else {}, partners, self._why_closed(), not self._is_waiting)

    def _closing(self, cause: str) -> None:
        if self.board.dead:
            watchdog.outlive_torchrun()
        self._closed = cause, groups.default()
        if self._test:
            self.board.post(f"{CLOSED} {self._test.topic}", cause)

    def _give_up(self, cause: str) -> None:
        if test := self._test:
            self.board.post(test.topic, {"departure": Departure("failed", cause)})
            ending.abruptly(test.item, f"gpuperf: {cause}, while this rank waited for it")


def _id(item: pytest.Item) -> str:
    return selection.plain_id(item.config, item.nodeid)


def _merge(attempt: Attempt, said: Sequence[dict[str, Any]]) -> None:
    """Of the results for one measurement, the first rank's counts. Of separate teams', the worst does."""
    found: dict[str, tuple[Result, bool]] = {}
    for each in said:
        attempt.fail_on |= set(each.get("fail_on", ()))
        for given, is_failing in each.get("results", ()):
            result = given if isinstance(given, Result) else from_json(Result, given)
            other, was_failing = found.setdefault(name := result.id.removeprefix(each["nodeid"]), (result, is_failing))
            if result.ranks and (not other.ranks or (is_failing, result.median_s) > (was_failing, other.median_s)):
                found[name] = result, is_failing
    attempt.results = [result for result, _ in found.values()]
    attempt.failing = [result for result, is_failing in found.values() if is_failing]
