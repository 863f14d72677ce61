"""The pytest run behind ``gpuperf tbe replay``. This file is its plugin and its one test."""

from __future__ import annotations

import contextlib
import io
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from ..errors import GpuperfError
from ..records import Result
from ..tbe import TBEConfig

if TYPE_CHECKING:
    import torch

    from ..session.fixture import GpuperfFixture

FLAGS = """
    -ppytest_gpuperf.plugin --gpuperf --gpuperf-confirm=off --gpuperf-fail-on=none -opython_functions=replay
    -pno:cacheprovider --noconftest --import-mode=importlib --capture=no --tb=short -q
"""


@dataclass
class Outcome:
    name: str = ""
    backend: str = ""
    ids: int = 0
    result: Result | None = None
    failure: str = ""


class Replays:
    def __init__(
        self, configs: Mapping[str, TBEConfig], options: Mapping[str, Any], tell: Callable[[Outcome], None]
    ) -> None:
        self.configs = configs
        self._options = options
        self._tell = tell
        self.outcome = Outcome()
        self._failed: set[str] = set()

    def run(self, root: Path, settings: Mapping[str, object]) -> int:
        """Returns how many could not be replayed."""
        flags = [f"--gpuperf-{name.replace('_', '-')}={value}" for name, value in settings.items()]
        flags += [f"--rootdir={root}", f"-c{os.devnull}", f"--confcutdir={Path(__file__).parent}", *FLAGS.split()]
        with tempfile.TemporaryDirectory(prefix="gpuperf-replay-") as empty, _on_its_own() as said:
            code = pytest.main([*flags, f"--gpuperf-baselines={empty}", __file__], plugins=[self])
        if code == pytest.ExitCode.INTERRUPTED and self.outcome.name:
            raise KeyboardInterrupt
        if code != pytest.ExitCode.OK and not self._failed:
            raise GpuperfError(" ".join(said.getvalue().rpartition("ERROR: gpuperf: ")[2].split()))
        return len(self._failed)

    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> pytest.Module:
        """Ids must not depend on where this package is installed."""
        return pytest.Module.from_parent(parent, path=module_path, nodeid="tbe")

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        """Parameters are part of a workload, so runs of an edited config or with other options are not compared."""
        from ..timing.inputs import digest

        cases = [(name, digest(config.to_dict()), dict(self._options)) for name, config in self.configs.items()]
        metafunc.parametrize(("file", "digest", "options"), cases, ids=list(self.configs))

    @pytest.fixture
    def replays(self) -> Replays:
        return self

    def pytest_runtest_setup(self, item: pytest.Function) -> None:
        self.outcome = Outcome(str(item.callspec.params["file"]))

    def pytest_gpuperf_result(self, result: Result) -> None:
        self.outcome.result = result

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed.add(self.outcome.name)
            self.outcome.failure = report.longreprtext

    def pytest_runtest_logfinish(self) -> None:
        self._tell(self.outcome)


@contextlib.contextmanager
def _on_its_own() -> Iterator[io.StringIO]:
    """Keeps the project's pytest options and plugins out, and pytest's own report in."""
    before = dict(os.environ)
    said = io.StringIO()
    os.environ.update(PYTEST_ADDOPTS="", PYTEST_PLUGINS="", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    try:
        with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
            yield said
    finally:
        os.environ.clear()
        os.environ.update(before)


def replay(
    gpuperf: GpuperfFixture, gpuperf_device: torch.device, replays: Replays, file: str, digest: str, options: Any
) -> None:
    try:
        lookup = replays.configs[file].replay(gpuperf_device, **options)
    except GpuperfError as error:
        raise pytest.fail.Exception(str(error), pytrace=False) from None
    replays.outcome.backend = lookup.backend
    replays.outcome.ids = len(lookup.requests[0].indices)
    gpuperf(lookup)
