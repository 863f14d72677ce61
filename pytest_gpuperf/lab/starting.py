"""Starting helper processes as the parent was started, in a scratch folder that is removed at the end."""

import contextlib
import functools
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..gate.evidence import RaceBroke
from ..provenance import loaded
from ..settings import TABLE
from . import forking, lending, process, protocol, redirect
from .janitor import Janitor
from .process import Helper

MAX_DEATHS = 3
CAN_FORK = sys.platform == "linux"
_OF_THIS_RUN = ("PYTEST_ADDOPTS", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "COV_CORE_", "COVERAGE_PROCESS_")
_NOT_INHERITED = (*_OF_THIS_RUN, "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")
_FOR_THE_LOADER = ("LD_LIBRARY_PATH", "LD_PRELOAD")


@dataclass(frozen=True)
class Origin:
    """How the parent was started, before any conftest changed its environment."""

    live: Path
    """The top of the git checkout, or else the rootdir."""
    cwd: Path
    rootdir: Path
    path: Sequence[str]
    env: Mapping[str, str]
    build_command: str | None
    race_python: str | None
    race_caches: Sequence[str]
    invocation: Callable[[], protocol.Invocation]
    options: Callable[[frozenset[str]], protocol.Options]


class Side(NamedTuple):
    label: str
    root: Path
    caches: Mapping[str, str] = {}
    """Variables for its own. The parent's are right only for the very code that the parent runs."""
    python: Path | None = None


class Starter:
    def __init__(self, origin: Origin, waiting: Callable[[], None]) -> None:
        self.origin, self.waiting = origin, waiting
        self.cleanup = contextlib.ExitStack()

    @functools.cached_property
    def janitor(self) -> Janitor:
        self.cleanup.callback((janitor := Janitor()).close)
        return janitor

    @functools.cached_property
    def scratch(self) -> Path:
        janitor, folder = self.janitor, Path(tempfile.mkdtemp(prefix="gpuperf-race-")).resolve()
        self.cleanup.enter_context(janitor.minding(folder))
        self.cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    @functools.cached_property
    def _server(self) -> forking.Server:
        server = forking.Server(self.origin.live, self.scratch, self.environment(Side("", self.origin.live)))
        self.cleanup.callback(server.close)
        return server

    @functools.cached_property
    def _lent(self) -> Path:
        return lending.lend(self.scratch / "lent")

    def prepare(self) -> None:
        """Have torch imported while there is other work to do."""
        if CAN_FORK and not self.origin.race_python:
            with contextlib.suppress(OSError):
                _ = self._server

    def can_fork(self, old: Side) -> bool:
        here, there = (self.environment(side) for side in (Side("", self.origin.live), old))
        alike = not old.python and all(here.get(name) == there.get(name) for name in _FOR_THE_LOADER)
        return CAN_FORK and alike and self._server.is_fit(self.waiting)

    def place(self, folder: Path, root: Path) -> Path:
        there = Path(redirect.moved(str(folder), self.origin.live, root))
        there.mkdir(parents=True, exist_ok=True)
        return there

    def environment(self, side: Side) -> dict[str, str]:
        own, origin = {setting.variable for setting in TABLE.values()}, self.origin
        kept = {k: v for k, v in origin.env.items() if k not in own and not k.startswith(_NOT_INHERITED)}
        env = {name: redirect.moved_value(value, origin.live, side.root) for name, value in kept.items()}
        for name in ("PYTHONPATH", "LD_LIBRARY_PATH", "PWD"):
            if kept.get(name):
                parts = (os.path.normpath(os.path.join(origin.cwd, part)) for part in kept[name].split(os.pathsep))
                usable = (part for part in parts if not (side.python and loaded.is_installed(part)))
                env[name] = os.pathsep.join(redirect.moved(part, origin.live, side.root) for part in usable)
        if side.python:
            env = {name: value for name, value in env.items() if name not in ("VIRTUAL_ENV", "PYTHONHOME")}
            env["PATH"] = os.pathsep.join(filter(None, (str(side.python.parent), env.get("PATH"))))
        return {**env, **side.caches, "PYTHONDONTWRITEBYTECODE": "1", "PYTEST_TIMEOUT": "0"}

    def start(self, side: Side, *, forked: bool = False) -> Helper:
        origin = self.origin
        try:
            folder = Path(tempfile.mkdtemp(dir=self.scratch))
            rootdir, cwd = (self.place(place, side.root) for place in (origin.rootdir, origin.cwd))
            start = protocol.Start(origin.invocation(), origin.live, side.root, rootdir, origin.path, folder)
            where = (cwd, self.environment(side), folder / "log")
            if side.python:
                ours = [entry for entry in origin.path if redirect.moved(entry, origin.live, side.root) != entry]
                start = start._replace(path=ours, lent=[*loaded.import_roots(origin.live), str(self._lent)])
                child = process.spawn(*where, str(side.python))
            else:
                child = self._server.fork(*where) if forked else process.spawn(*where)
        except OSError as error:
            raise RaceBroke(f"{side.label} could not be started: {error}") from None
        self.cleanup.callback((helper := Helper(side.label, start, child, self.waiting)).stop)
        return helper

    def close(self) -> None:
        self.cleanup.close()
        for name in ("janitor", "scratch", "_server", "_lent"):
            vars(self).pop(name, None)
