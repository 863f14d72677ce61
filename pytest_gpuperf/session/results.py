"""Turning the stream of test reports into final results, and a reason for each benchmark that has none."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pytest

from ..records import Result, Unmeasured
from .payload import Payload

NOT_RUN = "not run"


@dataclass
class _Test:
    is_benchmark: bool = False
    results: tuple[Result, ...] = ()
    why_not: str | None = None


class Results:
    def __init__(self, plain_id: Callable[[str], str]) -> None:
        self._plain_id = plain_id
        self._open: dict[str, _Test] = {}
        self.by_test: dict[str, tuple[Result, ...]] = {}
        self._missing: dict[str, str] = {}
        self._places: dict[str, int] = {}
        self.fail_on: dict[str, tuple[str, ...]] = {}

    def _order(self, nodeids: Iterable[str]) -> list[str]:
        """As collected, whichever worker finished first."""
        return sorted(nodeids, key=lambda nodeid: (self._places.get(nodeid, len(self._places)), nodeid))

    def expect(self, nodeid: str, why: str = NOT_RUN) -> None:
        self._places.setdefault(nodeid, len(self._places))
        if nodeid not in self.by_test:
            self._missing.setdefault(nodeid, why)

    def add(self, report: pytest.TestReport) -> tuple[Result, ...]:
        """Take one report, and return the results that it makes final."""
        if report.when == "setup":
            self._open[report.nodeid] = _Test()  # Each rerun starts afresh.
        test = self._open.setdefault(report.nodeid, _Test())
        payload = Payload.on(report)
        if payload is not None:
            test.is_benchmark, test.results = True, payload.results
            self._missing[report.nodeid] = "did not finish"
            if report.when == "setup":
                self.fail_on[self._plain_id(report.nodeid)] = payload.fail_on
            if payload.traced and report.passed:
                test.why_not = "traced, not timed"
        if str(report.when) == "???" and test.is_benchmark:  # xdist's word for a worker that died.
            self._missing[report.nodeid] = "its worker crashed"
        if str(report.outcome) == "rerun" or not (report.passed or (payload and payload.gated)):
            is_skipped_subtest = report.skipped and hasattr(report, "context")
            test.why_not = test.why_not or (None if is_skipped_subtest else _why(report))
        if report.when != "teardown" or not self._open.pop(report.nodeid).is_benchmark:
            return ()
        if test.why_not or not test.results:
            self._missing[report.nodeid] = test.why_not or "made no measurement"
            return ()
        del self._missing[report.nodeid]
        self.by_test[report.nodeid] = test.results
        return test.results

    def adopt(self, nodeid: str, results: tuple[Result, ...]) -> tuple[Result, ...]:
        """Take those of another rank, unless there are some. Returns the ones taken."""
        if nodeid in self.by_test:
            return ()
        self._missing.pop(nodeid, None)
        return self.by_test.setdefault(nodeid, results)

    def withdraw(self, nodeid: str, why: str) -> None:
        if self.by_test.pop(nodeid, None):
            self._missing[nodeid] = why

    @property
    def results(self) -> tuple[Result, ...]:
        return tuple(result for nodeid in self._order(self.by_test) for result in self.by_test[nodeid])

    @property
    def unmeasured(self) -> tuple[Unmeasured, ...]:
        return tuple(Unmeasured(self._plain_id(nodeid), self._missing[nodeid]) for nodeid in self._order(self._missing))


def _why(report: pytest.TestReport) -> str:
    if hasattr(report, "wasxfail"):
        return "xfailed"
    if report.skipped and isinstance(report.longrepr, tuple):
        return "skipped: " + report.longrepr[2].removeprefix("Skipped: ")
    return "the test failed" if report.when == "call" else f"error in {report.when}"
