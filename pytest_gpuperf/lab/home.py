"""What all helpers of a run share: a scratch folder, a janitor, an environment, and the process that forks them."""

import contextlib
import functools
import itertools
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..provenance import loaded
from ..settings import TABLE
from . import forking, process, redirect
from .janitor import Janitor

CAN_FORK = sys.platform == "linux"
_OF_THIS_RUN = ("PYTEST_ADDOPTS", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "COV_CORE_", "COVERAGE_PROCESS_")
_NOT_INHERITED = (*_OF_THIS_RUN, "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


class Home:
    """``live`` is the project's top folder. ``cwd`` and ``env`` are the parent's, before any conftest changed them."""

    def __init__(self, live: Path, cwd: Path, env: Mapping[str, str]) -> None:
        self._live, self._cwd, self._env = live, cwd, env
        self.cleanup = contextlib.ExitStack()
        self._numbers = itertools.count()

    @functools.cached_property
    def janitor(self) -> Janitor:
        janitor = Janitor()
        self.cleanup.callback(janitor.close)
        return janitor

    @functools.cached_property
    def scratch(self) -> Path:
        """Not in the live tree, where the old side's files would be taken for live ones."""
        is_inside = Path(tempfile.gettempdir()).resolve().is_relative_to(self._live)
        folder = Path(tempfile.mkdtemp(prefix="gpuperf-race-", dir="/tmp" if is_inside else None)).resolve()
        self.cleanup.enter_context(self.janitor.minding(folder))
        self.cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def new_folder(self) -> Path:
        """Its name is short, since the path of a socket in it may have only 107 bytes."""
        folder = self.scratch / str(next(self._numbers))
        folder.mkdir()
        return folder

    @functools.cached_property
    def fork_server(self) -> forking.Server:
        child = process.spawn("forking", self.scratch, self.environment(self._live), self.scratch / "log")
        self.cleanup.enter_context(self.janitor.running(child))
        return self.cleanup.enter_context(contextlib.closing(forking.Server(child)))

    def prepare(self) -> None:
        """Have torch imported while there is other work to do."""
        if CAN_FORK:
            with contextlib.suppress(OSError):
                _ = self.fork_server

    def environment(self, root: Path, python: Path | None = None) -> dict[str, str]:
        """For a process that runs the tree at ``root``, with this Python or another."""
        own = {setting.variable for setting in TABLE.values()}
        kept = {k: v for k, v in self._env.items() if k not in own and not k.startswith(_NOT_INHERITED)}
        env = {name: redirect.moved_value(value, self._live, root) for name, value in kept.items()}
        for name in ("PYTHONPATH", "LD_LIBRARY_PATH", "PWD"):
            if kept.get(name):
                parts = (os.path.normpath(os.path.join(self._cwd, part)) for part in kept[name].split(os.pathsep))
                usable = (part for part in parts if not (python and loaded.is_installed(part)))
                env[name] = os.pathsep.join(redirect.moved(part, self._live, root) for part in usable)
        if python:
            env = {name: value for name, value in env.items() if name not in ("VIRTUAL_ENV", "PYTHONHOME")}
            env["PATH"] = os.pathsep.join(filter(None, (str(python.parent), env.get("PATH"))))
        return {**env, "PYTHONDONTWRITEBYTECODE": "1"}
