"""Starting helper processes as the parent was started, in a scratch folder that is removed at the end."""

import functools
import os
import shutil
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..gate.evidence import RaceBroke
from ..settings import TABLE
from . import protocol, redirect
from .process import Helper

MAX_DEATHS = 3
_CACHES = ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR")
_OF_THIS_RUN = ("PYTEST_ADDOPTS", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "COV_CORE_", "COVERAGE_PROCESS_")
_NOT_INHERITED = (*_OF_THIS_RUN, "GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE")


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
    invocation: Callable[[], protocol.Invocation]
    options: Callable[[frozenset[str]], protocol.Options]


class Starter:
    def __init__(self, origin: Origin, waiting: Callable[[], None]) -> None:
        self.origin, self.waiting = origin, waiting
        self._helpers: list[Helper] = []

    @functools.cached_property
    def scratch(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="gpuperf-race-")).resolve()

    def place(self, folder: Path, root: Path) -> Path:
        there = Path(redirect.moved(str(folder), self.origin.live, root))
        there.mkdir(parents=True, exist_ok=True)
        return there

    def environment(self, root: Path, caches: Path | None) -> dict[str, str]:
        """Without ``caches`` it shares the parent's, which is right only for the very code that the parent runs."""
        own, origin = {setting.variable for setting in TABLE.values()}, self.origin
        env = {k: v for k, v in origin.env.items() if k not in own and not k.startswith(_NOT_INHERITED)}
        for name in ("PYTHONPATH", "LD_LIBRARY_PATH", "PWD"):
            if env.get(name):
                parts = (os.path.join(origin.cwd, part) for part in env[name].split(os.pathsep))
                env[name] = os.pathsep.join(redirect.moved(part, origin.live, root) for part in parts)
        if caches:  # Torch names an extension's build folder after the extension, so both sides would get one binary.
            (caches / "tmp").mkdir(parents=True, exist_ok=True)
            env |= {name: str(caches / name.lower()) for name in _CACHES} | {"TMPDIR": str(caches / "tmp")}
        return env | {"PYTHONDONTWRITEBYTECODE": "1", "PYTEST_TIMEOUT": "0"}

    def start(self, label: str, root: Path, caches: Path | None) -> Helper:
        origin = self.origin
        try:
            folder = Path(tempfile.mkdtemp(dir=self.scratch))
            rootdir, cwd = (self.place(place, root) for place in (origin.rootdir, origin.cwd))
            start = protocol.Start(origin.invocation(), origin.live, root, rootdir, origin.path, folder, self.scratch)
            self._helpers.append(Helper(label, start, cwd, self.environment(root, caches), self.waiting))
        except OSError as error:
            raise RaceBroke(f"a helper could not be started: {error}") from None
        return self._helpers[-1]

    def close(self) -> None:
        while self._helpers:
            self._helpers.pop().stop()
        if scratch := vars(self).pop("scratch", None):
            shutil.rmtree(scratch, ignore_errors=True)
