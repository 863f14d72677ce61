"""pytest inside a helper process: how it is started, and the project's options.

Nothing here imports torch before the session starts, since a conftest may set variables that torch reads as it loads.
"""

import contextlib
import os
import pickle
import sys
from collections.abc import Generator, Iterator

import pytest

from ...lab import redirect
from ...lab.serving import Line
from ...lab.used_files import UsedFiles
from ...store import project
from .. import options, project_options
from ..benchmark_fixture import adoption
from ..project_options import ProjectOptions


def serve(line: Line, used: UsedFiles) -> int:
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
    return int(pytest.main(args, plugins=[_Server(line, used)]))


class _Server(ProjectOptions):
    def __init__(self, line: Line, used: UsedFiles) -> None:
        super().__init__()
        self._line = line
        self._used = used

    @pytest.hookimpl(wrapper=True)
    def pytest_load_initial_conftests(
        self, early_config: pytest.Config, args: list[str]
    ) -> Generator[None, None, None]:
        """A plugin may read its options before the conftest files are loaded, and theirs are known only after."""
        early = project_options.of_plugins(early_config, self._line.start.root)
        args += self._words(early_config, early)
        self.names.clear()
        yield
        late = self.names | project_options.of_plugins(early_config, self._line.start.root)
        args += self._words(early_config, late - early)

    def _words(self, config: pytest.Config, names: set[str]) -> Iterator[str]:
        """Those options get this commit's ``addopts``, and then those of the parent's that this commit has."""
        start, ini = self._line.start, config.inipath
        given = [*(project.addopts(ini) if ini else ()), *(word for each in start.invocation.options for word in each)]
        for option in project_options.picked(config, names, given):
            flag, equals, value = option.words[0].partition("=")
            first, *others = redirect.moved_value([value, *option.words[1:]], start.live, start.root)
            sys.argv += option.words  # Secrets among them are kept out of ids, as in the parent.
            yield from (flag + equals + first, *others)

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        for name, value in self._line.start.invocation.values.items():
            with contextlib.suppress(Exception):
                setattr(config.option, name, pickle.loads(value))
        config.option.gpuperf = True  # For conftests and tests that look at the flag.
        config.stash[options.IN_HELPER] = True
        config.pluginmanager.register(adoption.Adopter(config))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """The test run imports torch at this point too."""
        if os.environ != options.pristine(session.config)[0]:
            self._line.insist_on_own_imports()
        from .jobs import Jobs

        session.config.pluginmanager.register(Jobs(session.config, self._line, self._used))
