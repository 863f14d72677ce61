"""Starting helper processes as the parent was started."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..errors import NoRace
from ..provenance import loaded
from ..settings import Settings
from . import caches, lending, mirror, process, protocol, redirect, sandbox
from .home import CAN_FORK, Home
from .logbook import Logbook

_FOR_THE_LOADER = ("LD_LIBRARY_PATH", "LD_PRELOAD")
_NO_SANDBOX = (
    "this system has neither Landlock (Linux 6.2) nor user namespaces to keep another process from changing your files;"
    " race_writable=/ runs it unconfined"
)


@dataclass(frozen=True)
class Origin:
    """How the parent was started, before any conftest changed its environment."""

    live: Path
    """The top of the git checkout, or else the rootdir."""
    cwd: Path
    rootdir: Path
    path: Callable[[], Sequence[str]]
    env: Mapping[str, str]
    settings: Settings
    autotunes: bool
    """Inductor picks this device's kernels by timing them, and keeps the picks in its cache."""
    invocation: Callable[[], protocol.Invocation]


class Side(NamedTuple):
    label: str
    root: Path
    is_raced: bool = False
    """It then has compile caches of its own. The parent's are right only for the very code that the parent runs."""
    shares_tuning: bool = False
    """It takes the kernels that Inductor's autotuner picked for the test run."""
    is_covered: bool = False
    """It may seem to write to the temporary and home folders."""
    python: Path | None = None
    advice: str = "the test must pass when it is run alone"
    """What to do if it breaks."""


class Starter:
    def __init__(self, origin: Origin, waiting: Callable[[], None], home: Home | None = None) -> None:
        self.origin = origin
        self.waiting = waiting
        self.home = home or Home(origin.live, origin.cwd, origin.env)
        self.logbook = Logbook()
        self.stops: list[Callable[[], None]] = []
        """One for each helper that is running."""
        self.current_root = origin.live
        """Where helpers run the current code."""
        self._caches: dict[tuple[Path, Path | None], Path] = {}
        self._also_writable = [os.path.abspath(origin.rootdir / each) for each in origin.settings.race_writable]

    @property
    def is_confining(self) -> bool:
        return sandbox.EVERYWHERE not in self.origin.settings.race_writable

    def check_sandbox(self) -> None:
        if self.is_confining and not sandbox.is_offered():
            raise NoRace(_NO_SANDBOX)

    def use_mirror(self) -> None:
        if self.current_root == self.origin.live:
            root = self.home.new_folder() / (self.origin.live.name or "root")
            mirror.make(self.origin.live, root, self.home.scratch)
            self.current_root = root

    def _cover(self, folder: Path) -> sandbox.Cover:
        usual = {os.path.realpath(each) for each in ("/tmp", tempfile.gettempdir(), os.path.expanduser("~"))}
        return sandbox.Cover(list(usual), [str(self.origin.live), str(self.home.scratch)], str(folder))

    @functools.cached_property
    def _lent(self) -> Path:
        return lending.lend(self.home.scratch / "lent")

    def prepare(self) -> None:
        if not self.origin.settings.race_python:
            self.home.prepare()

    def place(self, folder: Path, root: Path) -> Path:
        there = Path(redirect.moved(str(folder), self.origin.live, root))
        there.mkdir(parents=True, exist_ok=True)
        return there

    def environment(self, side: Side, folder: Path) -> dict[str, str]:
        """A cache in its usual place is left unnamed, since torch lays its extensions out otherwise in a named one."""
        found = self._cache_variables(side, folder).items()
        scratch = self.home.scratch
        named = {name: path for name, path in found if name in os.environ or Path(path).is_relative_to(scratch)}
        return self.home.environment(side.root, side.python) | named

    def _cache_variables(self, side: Side, folder: Path) -> dict[str, str]:
        more = self.origin.settings.race_caches
        key = (side.root, side.python)
        if key not in self._caches:
            self._caches[key] = self.home.new_folder()
        found = caches.empty(self._caches[key], more)
        if not side.is_raced:
            found |= caches.of_the_test_run(more, self.origin.live)
        if self.origin.autotunes and not side.shares_tuning:  # Processes that shared its picks would be one opinion.
            found[caches.INDUCTOR] = str(folder / "inductor")
        return found

    def writable(self, side: Side, folder: Path) -> list[str]:
        """The project may lie anywhere, even in /dev/shm."""
        if not self.is_confining:
            return [sandbox.EVERYWHERE]
        own = [str(folder), str(side.root), *self._cache_variables(side, folder).values(), *sandbox.of_the_system()]
        return [*(each for each in own if not self.origin.live.is_relative_to(each)), *self._also_writable]

    def launch(self, side: Side, folder: Path, may_fork: bool) -> process.Child:
        cwd = self.place(self.origin.cwd, side.root)
        env = self.environment(side, folder)
        servers = self.home.environment(self.origin.live)
        loads_alike = all(env.get(name) == servers.get(name) for name in _FOR_THE_LOADER)
        if CAN_FORK and may_fork and loads_alike and not self.origin.settings.race_python:
            with contextlib.suppress(OSError):
                return self.home.fork_server.fork(cwd, env, folder / "log", self.waiting)
        return process.spawn("serving", cwd, env, folder / "log", python=side.python)

    def first_message(self, side: Side, folder: Path) -> protocol.Start:
        origin = self.origin
        rootdir = self.place(origin.rootdir, side.root)
        writable = self.writable(side, folder)
        path = origin.path()
        cover = self._cover(folder) if side.is_covered else None
        start = protocol.Start(origin.invocation(), origin.live, side.root, rootdir, path, folder, writable, cover)
        if not side.python:
            return start
        ours = [entry for entry in path if redirect.moved(entry, origin.live, side.root) != entry]
        return start._replace(path=ours, lent=[*loaded.import_roots(origin.live), str(self._lent)])

    def stop_helpers(self) -> None:
        for stop in list(self.stops):
            stop()

    def close(self) -> None:
        with self.home.cleanup:
            self.stop_helpers()
