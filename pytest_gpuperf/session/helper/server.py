"""pytest inside a helper process: how it is started, and the project's options.

Nothing here imports torch before the session starts, since a conftest may set variables that torch reads as it loads.
"""

import contextlib
import os
import pickle

import pytest

from ...lab import redirect
from ...lab.sandbox import Sandbox
from ...lab.serving import Line
from ...store import project
from .. import options, project_options
from ..benchmark_fixture import adoption
from ..project_options import ProjectOptions


def serve(line: Line, sandbox: Sandbox) -> int:
    start = line.start
    given = start.invocation
    folder = start.folder
    (folder / "pytest.ini").touch()
    (folder / "none").mkdir()
    files = [redirect.moved(name, start.live, start.root) for name in given.files]
    ini = redirect.moved(given.ini or "", start.live, start.root)
    overrides = ["addopts=", "log_file=", "required_plugins=", f"cache_dir={folder / 'cache'}"]
    args = [
        *given.args,
        *(word for override in overrides for word in ("-o", override)),
        *("-p", "pytest_gpuperf.plugin", "-c", ini if os.path.isfile(ini) else str(folder / "pytest.ini")),
        *(f"--{name}={start.rootdir}" for name in ("rootdir", "confcutdir")),
        f"--basetemp={folder / 'tmp'}",
        *("-sq", "--assert=plain", "--continue-on-collection-errors", "-W", "ignore"),
        *(list(filter(os.path.exists, files)) or [str(folder / "none")]),
    ]
    return int(pytest.main(args, plugins=[_Server(line, sandbox)]))


class _Server(ProjectOptions):
    def __init__(self, line: Line, sandbox: Sandbox) -> None:
        super().__init__()
        self._line = line
        self._sandbox = sandbox

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        """The project's options get this commit's defaults and ``addopts``, and what the parent was given on top."""
        start = self._line.start
        values = project_options.parsed(config, self.names, project.addopts(config.inipath) if config.inipath else [])
        for name, value in start.invocation.options.items():
            with contextlib.suppress(Exception):  # Its class may not exist in this commit.
                values[name] = pickle.loads(value)
        for name, each in values.items():
            setattr(config.option, name, redirect.moved_value(each, start.live, start.root))
        config.option.gpuperf = True  # For conftests and tests that look at the flag.
        config.stash[options.IN_HELPER] = True
        config.pluginmanager.register(adoption.Adopter(config))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """The test run imports torch at this point too."""
        if os.environ != options.pristine(session.config)[0]:
            self._line.insist_on_own_imports()
        from .jobs import Jobs

        session.config.pluginmanager.register(Jobs(session.config, self._line, self._sandbox))
