"""One pytest run in each rank of a job, acting as one. This ties pytest's hooks to ``distributed/``."""

import contextlib
import os
from collections.abc import Generator, Iterator, Sequence
from typing import NoReturn

import pytest
from _pytest.skipping import xfailed_key

from ..distributed import groups, merging
from ..distributed.departures import Abandoned, Departure
from ..distributed.ending import Ending
from ..distributed.job import Job, Visit
from ..distributed.shared_test import SharedTest
from ..distributed.watchdog import Watchdog
from ..errors import GpuperfError, first_line
from ..records import Result
from . import selection
from .attempt import ATTEMPT
from .context import Context
from .request import Request
from .results import Results

__tracebackhide__ = True


class Ranks:
    def __init__(self, context: Context) -> None:
        self._context = context
        card = context.device.identity if context.device.asynchronous else None
        self._job = Job(context.run_id, card, context.settings.rank_timeout, self._connected)
        self._board = self._job.board
        self._ending = Ending(self._job)
        self._test = self._between_tests = SharedTest(self._job, Visit("", 0))
        self._item: pytest.Item | None = None
        self._unwaited: Visit | None = None
        context.config.add_cleanup(self._job.close)
        self._job.begin(is_worker=hasattr(context.config, "workerinput"))

    def _connected(self, run_id: str) -> None:
        self._context.run_id = run_id
        Watchdog(lambda: self._test, self._give_up).start()

    @property
    def writes(self) -> bool:
        return self._board.rank == 0

    @property
    def warnings(self) -> list[str]:
        return [f"{self._job.absence}, so this process ran by itself"] if self._job.absence else []

    @contextlib.contextmanager
    def in_step(self, requests: Sequence[Request]) -> Iterator[None]:
        """Around every call that one use of a fixture makes."""
        if not self._item or self._test.team or not (groups.default() or self._board.links):
            yield
            return
        first = requests[0]
        settings = first.resolved(self._context.settings_for(first.item))
        subjects = [each.subject for each in requests]
        with self._test.in_step(first.name or "", subjects, settings.rank_timeout, self._departure) as team:
            for subject in (*subjects, *(each.versus for each in requests if each.versus)):
                subject.lockstep = team
            team.begin(settings.ranks)
            yield

    def _departure(self, error: BaseException | None) -> Departure:
        who = f"rank {self._board.rank}"
        if error is None:
            return Departure("passed", f"{who} finished the test")
        if isinstance(error, Abandoned):
            return error.departure
        if isinstance(error, (pytest.skip.Exception, pytest.xfail.Exception)):
            return Departure("skipped", f"{who} skipped: {error}")
        if isinstance(error, (GpuperfError, pytest.fail.Exception)):
            return Departure("failed", f"{who} failed: {first_line(error).removeprefix('gpuperf: ')}")
        cause = f"{who} raised {type(error).__name__}"
        return Departure("failed", f"{cause}: {first_line(error)}" if str(error).strip() else cause)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._job.collected((item.nodeid for item in session.items), has_errors=bool(session.testsfailed))
        self._job.connect_if_launched()

    def _connect(self) -> None:
        self._job.connect_if_launched()
        if not self._job.has_one_order():
            problem = "gpuperf: the ranks have their tests in different orders"
            advice = "give a plugin that shuffles them one seed for all, and parametrise by lists, not sets"
            pytest.exit(f"{problem}; {advice}", pytest.ExitCode.USAGE_ERROR)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._connect()
        self._item = item
        self._test = SharedTest(self._job, Visit(self._job.key(item.nodeid), getattr(item, "execution_count", 1)))
        self._test.begin_setup()
        try:
            yield
        except pytest.skip.Exception as skipped:
            # It may have skipped a fixture in which the others wait for it, so it must go on to the next test's.
            self._connect()
            self._test.leave(self._departure(skipped), for_reruns=True)
            self._unwaited = self._test.visit
            raise
        except (Exception, pytest.fail.Exception) as error:
            self._settle(item, error)
            raise
        self._connect()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._unwaited:
            self._test.wait_for_all(self._unwaited)
            self._unwaited = None
        self._test.begin_call()
        try:
            yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            self._settle(item, error)
            raise
        self._settle(item, None)

    def _settle(self, item: pytest.Item, error: BaseException | None) -> None:
        """Wait for the others, and raise what the test must end with, unless that is ``error``."""
        self._connect()
        attempt = item.stash[ATTEMPT]
        is_shared = bool(self._board.links) and error is None
        if is_shared:
            test_id = selection.plain_id(item.config, item.nodeid)
            failing = tuple(each.id for each in attempt.failing)
            self._test.offer(merging.Measured(test_id, tuple(attempt.results), failing, tuple(attempt.fail_on)))
        own = self._departure(error)._replace(may_fail=bool(item.stash.get(xfailed_key, None)))
        if imposed := self._test.settle(own):
            raise _exception(imposed) from None
        if is_shared:
            kept, attempt.fail_on = merging.merge(self._test.offered())
            attempt.results = [each.result for each in kept]
            attempt.failing = [each.result for each in kept if each.is_failing]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            yield
        finally:
            if cause := self._test.why_no_more_tests():
                item.session.shouldfail = f"gpuperf: {cause}, which leaves the ranks unable to go on"
            self._test = self._between_tests
            self._item = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and report.when == "teardown":  # The other phases have failed on every rank.
            self._ending.teardown_failed(report.nodeid)

    def gather(self, session: pytest.Session, results: Results) -> tuple[list[Result], list[str]]:
        """Give rank 0 what the others know. Returns the results that are new to it, and the problems of the run."""
        if not self._board.links:
            return [], []
        code = 0 if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED else int(session.exitstatus)
        adopted: list[Result] = []
        for nodeid, theirs in self._ending.gather(results.by_test, code).items():
            adopted += results.adopt(nodeid, theirs)
        for nodeid, why in self._ending.broken().items():
            results.withdraw(nodeid, why)
        return adopted, self._ending.problems(session.exitstatus)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        try:
            yield
        finally:
            code = self._ending.exit_code(int(session.exitstatus))
        if not self.writes:
            session.exitstatus = code

    def pytest_unconfigure(self) -> None:
        self._ending.linger()

    def _give_up(self, cause: str) -> None:
        if self._item:
            self._test.leave(Departure("failed", cause))
            _end_abruptly(self._item, f"gpuperf: {cause}")


def _exception(departure: Departure) -> BaseException:
    if departure.outcome == "skipped":
        return pytest.skip.Exception(departure.cause)
    if departure.outcome == "xfailed":
        return pytest.xfail.Exception(departure.cause)
    return pytest.fail.Exception(f"gpuperf: {departure.cause}", pytrace=False)


def _end_abruptly(item: pytest.Item, message: str) -> NoReturn:
    """Finish the run from another thread, since nothing can release the main one. No fixture is torn down."""
    config, session = item.config, item.session
    try:
        if capture := config.pluginmanager.getplugin("capturemanager"):
            capture.suspend_global_capture(in_=True)
        log = item.ihook.pytest_runtest_logreport
        log(report=pytest.TestReport(item.nodeid, item.location, {}, "failed", message, "call"))
        log(report=pytest.TestReport(item.nodeid, item.location, {}, "passed", None, "teardown"))
        session._setupstate.stack.clear()
        session.shouldfail = message
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
        config.hook.pytest_sessionfinish(session=session, exitstatus=session.exitstatus)
        config.hook.pytest_unconfigure(config=config)
    finally:
        os._exit(pytest.ExitCode.TESTS_FAILED)
