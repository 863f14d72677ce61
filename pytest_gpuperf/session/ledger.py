"""Turning the stream of test reports into final results, and a reason for each benchmark that has none."""

from __future__ import annotations

from dataclasses import dataclass

import pytest

from ..records import Result, Unmeasured
from .payload import Payload


@dataclass
class _Test:
    is_benchmark: bool = False
    results: tuple[Result, ...] = ()
    why_not: str | None = None


class Ledger:
    def __init__(self) -> None:
        self._open: dict[str, _Test] = {}
        self._results: dict[str, tuple[Result, ...]] = {}
        self._missing: dict[str, str] = {}

    def expect(self, nodeid: str) -> None:
        self._missing[nodeid] = "not run"

    def add(self, report: pytest.TestReport) -> tuple[Result, ...]:
        """Take one report, and return the results that it makes final."""
        if report.when == "setup":
            self._open[report.nodeid] = _Test()  # Each rerun starts afresh.
        test = self._open.setdefault(report.nodeid, _Test())
        payload = Payload.on(report)
        if payload is not None:
            test.is_benchmark, test.results = True, payload.results
            self._missing[report.nodeid] = "did not finish"
            if payload.traced and report.passed:
                test.why_not = "traced, not timed"
        if str(report.outcome) == "rerun" or not (report.passed or (payload and payload.gated)):
            is_skipped_subtest = report.skipped and hasattr(report, "context")
            test.why_not = test.why_not or (None if is_skipped_subtest else _why(report))
        if report.when != "teardown" or not self._open.pop(report.nodeid).is_benchmark:
            return ()
        if test.why_not or not test.results:
            self._missing[report.nodeid] = test.why_not or "never called gpuperf"
            return ()
        del self._missing[report.nodeid]
        self._results[report.nodeid] = test.results
        return test.results

    @property
    def results(self) -> tuple[Result, ...]:
        return tuple(result for results in self._results.values() for result in results)

    @property
    def unmeasured(self) -> tuple[Unmeasured, ...]:
        return tuple(Unmeasured(nodeid, why) for nodeid, why in self._missing.items())


def _why(report: pytest.TestReport) -> str:
    if hasattr(report, "wasxfail"):
        return "xfailed"
    if report.skipped and isinstance(report.longrepr, tuple):
        return "skipped: " + report.longrepr[2].removeprefix("Skipped: ")
    return "the test failed" if report.when == "call" else f"error in {report.when}"
