"""What has to be watched from before the first conftest file is loaded."""

from collections.abc import Generator

import pytest

from ..provenance.reads import Reads
from .project_options import ProjectOptions


class Watch:
    def __init__(self) -> None:
        self.reads = Reads()
        self.options = ProjectOptions()
        self.test_files: set[str] = set()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        self.reads.node = collector.nodeid
        report = yield
        # A module that loads and holds no test is there to be used, whatever python_files says.
        is_test = type(collector) is pytest.Module and (report.result or not report.passed)
        if is_test and collector.path.name not in ("conftest.py", "__init__.py"):
            self.test_files.add(str(collector.path))
        return report

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.reads.node = nodeid


_WATCH = pytest.StashKey[Watch]()


def begun(config: pytest.Config) -> Watch:
    if _WATCH not in config.stash:
        config.stash[_WATCH] = watch = Watch()
        config.add_cleanup(watch.reads.close)
        config.pluginmanager.register(watch, "gpuperf-watch")
        config.pluginmanager.register(watch.options, "gpuperf-project-options")
    return config.stash[_WATCH]
