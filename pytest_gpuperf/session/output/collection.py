"""Which benchmarks a run set out to measure, and whether that is all of them."""

import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from .. import selection


class Collection:
    """Kept by each process that collects. An xdist worker hands it to the controller as it finishes."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.benchmarks: list[str] | None = None
        self.skipped: dict[str, str] = {}
        """Files and classes that skipped themselves before their tests could be collected."""
        self.gap: str | None = _narrowed(config)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        if items and (self._config.getoption("markexpr") != "gpuperf" or any(map(selection.is_benchmark, items))):
            self.gap = self.gap or "tests were deselected"

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.gap = self.gap or f"{report.nodeid} could not be collected"
        elif report.skipped and isinstance(report.longrepr, tuple):
            self.skipped[report.nodeid] = "skipped: " + report.longrepr[2].removeprefix("Skipped: ")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.benchmarks = [item.nodeid for item in filter(selection.is_benchmark, session.items)]
        getattr(self._config, "workeroutput", {})["gpuperf_collection"] = [self.benchmarks, self.skipped, self.gap]

    def take(self, workeroutput: dict[str, object]) -> None:
        if isinstance(found := workeroutput.get("gpuperf_collection"), list):
            self.benchmarks, self.skipped, self.gap = found[0], found[1], self.gap or found[2]


def _narrowed(config: pytest.Config) -> str | None:
    if hasattr(config, "workerinput"):
        return None
    # An --ignore in the project's own addopts is part of what its suite is.
    words = [*map(str, config.invocation_params.args), *os.environ.get("PYTEST_ADDOPTS", "").split()]
    if config.getoption("lf", False) or any(word.startswith("--ignore") for word in words):
        return "--lf or --ignore left tests out"
    if config.args_source == pytest.Config.ArgsSource.TESTPATHS:
        return None
    given = {(config.invocation_params.dir / arg).resolve() for arg in config.args}
    whole = {Path(config.rootpath, path).resolve() for path in config.getini("testpaths")}
    return None if config.rootpath.resolve() in given or (whole and whole <= given) else "only some paths were run"
