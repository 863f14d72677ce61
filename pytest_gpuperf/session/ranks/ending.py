"""The end of a run: rank 0 hears from the others, writes everything, and tells them the exit code."""

import os
import sys
from collections.abc import Generator

import pytest

from ...distributed.board import BYE
from ...distributed.watchdog import outlive_torchrun
from ...records import Result
from ...store.codec import from_json
from ..output.results import Results
from .job import DONE, Job

LINGER_S, WRITING_S = 30.0, 2.0


class Ending:
    def __init__(self, job: Job, results: Results) -> None:
        self._job, self._board, self._results = job, job.board, results
        self._failed: dict[str, str] = {}
        self.problems: list[str] = []

    @property
    def writes(self) -> bool:
        return self._board.rank == 0

    @property
    def warnings(self) -> list[str]:
        return [f"{self._job.absence}, so this process ran by itself"] if self._job.absence else []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed and report.when == "teardown":  # The other phases have failed on every rank.
            self._failed[self._job.key(report.nodeid)] = f"error in teardown on rank {self._board.rank}"

    def gather(self, session: pytest.Session) -> list[Result]:
        """Returns the results of tests that rank 0 skipped or does not have."""
        board, found = self._board, list[Result]()
        if not board.links:
            return found
        job, own = self._job, {self._job.key(nodeid): each for nodeid, each in self._results.by_test.items()}
        board.post("has", list(own) if self.writes else [])
        board.post(DONE, {"code": int(session.exitstatus), "failed": self._failed})
        board.wait_for_all(DONE)
        known = set(board.read(0, "has") or ())
        board.post("more", {key: each for key, each in own.items() if key not in known})
        if not self.writes:
            return found
        board.wait_for_all("more")
        board.wait_for_all("exit", WRITING_S)  # So that a file which pytest writes on each rank ends up as this one's.
        for rank in sorted(board.links):
            for key, results in (board.read(rank, "more") or {}).items():
                found += self._results.adopt(job.nodeid(key) or key, from_json(tuple[Result, ...], results))
        for rank in sorted([board.rank, *board.links]):
            said = board.read(rank, DONE)
            for key, why in said["failed"].items() if said else ():
                self._results.withdraw(job.nodeid(key) or key, why)
            if said is None:
                self.problems.append(f"rank {rank} died")
            elif said["code"] not in (0, pytest.ExitCode.NO_TESTS_COLLECTED) and not session.exitstatus:
                self.problems.append(f"rank {rank} ended with exit code {said['code']}; see its own output")
        return found

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        try:
            yield
        finally:
            self._board.post("exit", int(session.exitstatus))
        if not self.writes:
            self._board.wait(lambda: self._board.read(0, "exit") is not None or 0 in self._board.dead)
            code = self._board.read(0, "exit")
            session.exitstatus = pytest.ExitCode.TESTS_FAILED if code is None else code

    def pytest_unconfigure(self) -> None:
        """torchrun ends every rank once one has exited with a failure, even one that is still printing."""
        if self._board.links:
            sys.stdout.flush()
            if self._board.read(0, "exit") and "TORCHELASTIC_RUN_ID" in os.environ:
                outlive_torchrun()
            self._board.post(BYE)
            self._board.wait_for_all(BYE, LINGER_S)


def abruptly(item: pytest.Item, message: str) -> None:
    """Finish the run from another thread, since nothing can release the main one. No fixture is torn down."""
    config, session = item.config, item.session
    try:
        if capture := config.pluginmanager.getplugin("capturemanager"):
            capture.suspend_global_capture(in_=True)
        for phase, outcome in (("call", "failed"), ("teardown", "passed")):
            longrepr = message if outcome == "failed" else None
            report = pytest.TestReport(item.nodeid, item.location, {}, outcome, longrepr, phase)  # type: ignore[arg-type]
            item.ihook.pytest_runtest_logreport(report=report)
        session._setupstate.stack.clear()
        session.shouldfail, session.exitstatus = message, pytest.ExitCode.TESTS_FAILED
        config.hook.pytest_sessionfinish(session=session, exitstatus=session.exitstatus)
        config.hook.pytest_unconfigure(config=config)
    finally:
        os._exit(pytest.ExitCode.TESTS_FAILED)
