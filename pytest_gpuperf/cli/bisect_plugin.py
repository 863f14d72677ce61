"""The plugin with which ``gpuperf bisect`` runs pytest. It chooses tests, and puts a search in the gate's place."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from ..errors import GpuperfError, suggest
from ..session import selection, startup
from . import keywords

if TYPE_CHECKING:
    from ..session.bisecting import Bisector
    from ..session.context import Context


class Search:
    def __init__(self, expression: str, bad: str) -> None:
        self._expression = expression
        self._bad = bad
        self._measurement = ""
        self.lines: list[str] = []
        self.bisector: Bisector | None = None
        self.refusal = ""
        self._broken: list[str] = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        config.stash[startup.IN_PLACE_OF_THE_GATE] = self._begin
        if getattr(config.option, "numprocesses", None):
            config.option.numprocesses = 0
            config.option.dist = "no"

    def _begin(self, context: Context) -> Bisector:
        from ..session.bisecting import Bisector

        self.bisector = Bisector(context, self._bad, lambda key: key.endswith(self._measurement), self.lines)
        return self.bisector

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """A module that is broken matters only if the benchmark is not found."""
        report = yield
        if not report.failed:
            return report
        causes = [text[1:].strip() for text in report.longreprtext.splitlines() if text.startswith("E ")]
        self._broken.append(": ".join([f"{report.nodeid or '.'} could not be collected", *causes[-1:]]))
        return pytest.CollectReport(report.nodeid, "passed", None, [])

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        try:
            chosen = self._chosen([item.nodeid for item in items if selection.is_benchmark(item)], config)
        except GpuperfError as error:
            self.refusal = str(error)
            chosen = set()
        items[:] = [item for item in items if item.nodeid in chosen]

    def _chosen(self, ids: list[str], config: pytest.Config) -> set[str]:
        test, colons, name = self._expression.rpartition("::")
        if named := {key for key in ids if test in (key, key.partition("::")[2])}:
            self._measurement = colons + name
            return named
        if chosen := keywords.select(ids, self._expression):
            return chosen
        said = [f"-k {self._expression!r} matches no benchmark"]
        said.append(suggest(self._expression, [key.partition("::")[2] for key in ids]) if ids else "none was collected")
        if config.args_source == config.ArgsSource.TESTPATHS:
            said.append("outside testpaths, give its whole id")
        raise GpuperfError("; ".join(said + self._broken[:3]))
