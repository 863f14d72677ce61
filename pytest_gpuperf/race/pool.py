"""Exports and helper processes: made once for each commit that is raced, and all removed at the end."""

import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..devices import lockfiles
from ..gate.evidence import NoRace, RaceBroke
from ..provenance import loaded
from ..provenance.git import Repo
from ..settings import TABLE
from . import export, protocol, redirect
from .process import Helper

MAX_COMMITS = 4
"""How many commits keep their processes. Each process holds a context on the device."""
MAX_DEATHS = 3
PROFILING = -1
"""The number of the pair that profiles. It never takes a timing, because a trace can slow a process for good."""

_CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR")
_OF_THIS_RUN = ("PYTEST_ADDOPTS", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "COV_CORE_", "COVERAGE_PROCESS_")
_NOT_INHERITED = (*_OF_THIS_RUN, "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


@dataclass(frozen=True)
class Launch:
    """How the parent was started, before any conftest changed its environment."""

    cwd: Path
    rootdir: Path
    path: Sequence[str]
    env: Mapping[str, str]
    build_command: str | None
    invocation: Callable[[], protocol.Invocation]
    options: Callable[[frozenset[str]], protocol.Options]


class Pair(NamedTuple):
    old: Helper
    new: Helper


@dataclass
class _Commit:
    folder: Path
    tree: Path
    pairs: dict[int, Pair] = field(default_factory=dict)
    deaths: int = 0
    failure: NoRace | None = None


class Pool:
    def __init__(self, repo: Repo, launch: Launch, waiting: Callable[[], None]) -> None:
        self._repo, self._launch, self._waiting = repo, launch, waiting
        self.commits: dict[str, _Commit] = {}
        self._scratch: Path | None = None

    @property
    def scratch(self) -> Path:
        if self._scratch is None:
            self._scratch = Path(tempfile.mkdtemp(prefix="gpuperf-race-")).resolve()
        return self._scratch

    def pair(self, commit: str, number: int) -> Pair:
        try:
            held = self.commits.pop(commit) if commit in self.commits else self._prepare(commit)
            self.commits[commit] = held  # The most recent comes last.
            if held.failure:
                raise held.failure
            if number not in held.pairs:
                for stale in list(self.commits.values())[:-MAX_COMMITS]:
                    self._stop(stale)
                old = self._start(f"the old commit {commit[:7]}", held, held.tree)
                held.pairs[number] = Pair(old, old)  # So that it is stopped, even if the next line is interrupted.
                held.pairs[number] = Pair(old, self._start("the current code", held, self._repo.root))
        except OSError as error:
            raise RaceBroke(f"a helper could not be started: {error}") from None
        return held.pairs[number]

    def discard(self, commit: str, number: int, why: NoRace | None = None) -> None:
        """Stop a pair that is in an unknown state. A commit that keeps killing its helpers is given up."""
        held = self.commits[commit]
        for helper in held.pairs.pop(number, ()):
            helper.stop()
        held.deaths += why is not None
        if held.deaths >= MAX_DEATHS:
            held.failure = why
            self._stop(held)

    def _prepare(self, commit: str) -> _Commit:
        folder = Path(tempfile.mkdtemp(prefix=commit[:7], dir=self.scratch))
        held = _Commit(folder, folder / "tree" / (self._repo.root.name or "root"))
        try:
            export.export(self._repo, commit, held.tree, loaded.ProjectFiles(self._repo.root).current())
            if self._launch.build_command:
                env, log = self._environment(held, held.tree), folder / "build.log"
                rootdir = self._place(self._launch.rootdir, held.tree)
                export.build(self._launch.build_command, rootdir, env, log, self._waiting)
        except NoRace as error:
            held.failure = error
        return held

    def _place(self, folder: Path, root: Path) -> Path:
        there = Path(redirect.moved(str(folder), self._repo.root, root))
        there.mkdir(parents=True, exist_ok=True)
        return there

    def _environment(self, held: _Commit, root: Path) -> dict[str, str]:
        own = {setting.variable for setting in TABLE.values()}
        env = {k: v for k, v in self._launch.env.items() if k not in own and not k.startswith(_NOT_INHERITED)}
        for name in ("PYTHONPATH", "LD_LIBRARY_PATH", "PWD"):
            if env.get(name):
                parts = (os.path.join(self._launch.cwd, part) for part in env[name].split(os.pathsep))
                env[name] = os.pathsep.join(redirect.moved(part, self._repo.root, root) for part in parts)
        # Torch names an extension's build folder after the extension, so a shared cache gives both sides one binary.
        side = held.folder / ("old" if root == held.tree else "new")
        (side / "tmp").mkdir(parents=True, exist_ok=True)
        env |= {name: str(side / name.lower()) for name in _CACHES}
        return env | {"TMPDIR": str(side / "tmp"), "PYTHONDONTWRITEBYTECODE": "1", "PYTEST_TIMEOUT": "0"}

    def _start(self, label: str, held: _Commit, root: Path) -> Helper:
        folder, launch = Path(tempfile.mkdtemp(dir=held.folder)), self._launch
        rootdir, cwd = (self._place(place, root) for place in (launch.rootdir, launch.cwd))
        places = (self._repo.root, root, rootdir, launch.path, folder, self.scratch, lockfiles.base())
        start = protocol.Start(launch.invocation(), *places)
        return Helper(label, start, cwd, self._environment(held, root), self._waiting)

    def _stop(self, held: _Commit) -> None:
        for pair in held.pairs.values():
            for helper in pair:
                helper.stop()
        held.pairs.clear()

    def close(self) -> None:
        for held in self.commits.values():
            self._stop(held)
        if self._scratch is not None:
            shutil.rmtree(self._scratch, ignore_errors=True)
        self.commits, self._scratch = {}, None
