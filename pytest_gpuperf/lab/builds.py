"""Running ``build_command`` in an export, and keeping the result for later runs.

What a build has read shows in the access times of the export's files. A kept build serves any commit that differs only
in other files. Builds hold absolute paths, so each stays where it was made.
"""

import contextlib
import hashlib
import json
import os
import posixpath
import re
import shutil
import subprocess
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import filelock
import platformdirs

from ..gate.evidence import RaceBroke
from ..provenance.git import Repo
from ..provenance.sources import PROSE_SUFFIXES
from . import caches, export, process, sandbox
from .starting import Side, Starter

LIMIT_S = 3600
MAX_BYTES = 5 * 2**30
_RECIPE = 2
"""Part of the key, so that builds which were made in another way are not used."""
_LONG_AGO_NS = 10**9
_FOR_COMPILERS = re.compile(r"(CC|CXX|CPATH|PATH|LIBRARY_PATH)$|(CUDA|NVCC|TORCH|PYTORCH|CMAKE|HIP|ROCM|LD)_|.*FLAGS$")
_OF_THE_SHELL = ("_", "PWD", "OLDPWD", "SHLVL", "TMPDIR", "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")


class _Record(NamedTuple):
    tree: dict[str, str]
    inputs: list[str]
    """Files that the build read or changed, and folders that it listed."""
    outputs: list[str]
    variables: dict[str, str]
    size: int


class Builds:
    def __init__(self, repo: Repo, starter: Starter, command: str) -> None:
        self._repo, self._starter, self._command = repo, starter, command
        origin = starter.origin
        installed = [sorted(each.name for each in Path(entry).glob("*.*-info")) for entry in origin.path]
        self._key = _digest(
            (_RECIPE, command, repo.root.name, os.path.relpath(origin.rootdir, repo.root), sys.executable, installed)
        )
        self._variables = {name: _digest(value) for name, value in origin.env.items() if name not in _OF_THE_SHELL}
        self._home = platformdirs.user_cache_path("pytest-gpuperf").resolve() / "builds"
        with contextlib.suppress(OSError):
            if not self._home.is_relative_to(repo.root):  # There, the old side's files would be taken for live ones.
                self._home.mkdir(parents=True, exist_ok=True)
        if self._home.is_relative_to(repo.root) or not os.access(self._home, os.W_OK):
            (home := starter.scratch / "builds").mkdir()
            self._home = home
        starter.cleanup.callback(self._evict)

    def built(self, commit: str, side: Side, log: Path) -> Path:
        """Return the tree, which is this run's alone until it ends."""
        for slot in sorted(self._home.glob(f"{self._key}-*")):
            with contextlib.ExitStack() as held:
                if slot.is_dir() and _lock(slot, held) and (record := _load(slot)) and self._fits(slot, record, commit):
                    self._refresh(slot, record, commit)
                    self._starter.cleanup.push(held.pop_all())
                    return self._tree(slot)
        _lock(slot := self._home / f"{self._key}-{uuid.uuid4().hex[:8]}", self._starter.cleanup)
        with self._starter.janitor.minding(slot):
            self._make(slot, commit, side._replace(root=self._tree(slot)), log)
        return self._tree(slot)

    def _tree(self, slot: Path) -> Path:
        return slot / "tree" / (self._repo.root.name or "root")

    def _make(self, slot: Path, commit: str, side: Side, log: Path) -> None:
        root, tree = side.root, self._repo.tree(commit)
        export.export(self._repo, commit, root)
        folders = {posixpath.dirname(path) for path in tree}
        (probe := slot / "probe").write_text(".")
        paths = {name: root / name for name in (*tree, *folders)} | {"/": probe}
        times = {name: path.lstat().st_mtime_ns for name, path in paths.items()}
        for name, path in paths.items():
            os.utime(path, ns=(_LONG_AGO_NS, times[name]), follow_symlinks=not path.is_symlink())
        probe.read_bytes()
        self._run(side, log)

        def was_used(name: str) -> bool:
            with contextlib.suppress(OSError):
                now = paths[name].lstat()
                return now.st_atime_ns != _LONG_AGO_NS or (name in tree and now.st_mtime_ns != times[name])
            return True

        shows_reads = was_used("/")  # Not on a file system that keeps no access times.
        inputs = [name for name in (*tree, *folders) if not shows_reads or was_used(name)]
        made = {name: path.lstat().st_size for name, path in _files(root)}
        record = _Record(tree, inputs, sorted(made.keys() - tree.keys()), self._variables, sum(made.values()))
        (slot / "build.json").write_text(json.dumps(record))

    def _run(self, side: Side, log: Path) -> None:
        starter = self._starter
        folder, env = starter.place(starter.origin.rootdir, side.root), starter.environment(side)
        env["PYTHONPATH"] = sandbox.for_children(self._repo.root, side.root, log.parent, env.get("PYTHONPATH"))
        child = process.detached(self._command, folder, env, log, shell=True, stdin=subprocess.DEVNULL)
        with starter.janitor.minding(child.pid):
            try:
                if not process.ends_within(child, LIMIT_S, starter.waiting):
                    raise RaceBroke(f"build_command did not finish in {LIMIT_S} s")
                if code := child.returncode:
                    raise RaceBroke(f"build_command exited with {code} in the old commit: {process.last_words(log)}")
            finally:
                process.kill(child)

    def _fits(self, slot: Path, record: _Record, commit: str) -> bool:
        root, tree, inputs = self._tree(slot), self._repo.tree(commit), set(record.inputs)
        for path in {path for path, _ in tree.items() ^ record.tree.items()}:
            # A build can also depend on a file by asking whether it exists.
            may_be_found = posixpath.dirname(path) in inputs or not path.endswith((".py", *PROSE_SUFFIXES))
            if path in inputs or (root / path).is_dir() or ((path in tree) != (path in record.tree) and may_be_found):
                return False
        if not all(os.path.lexists(root / name) for name in record.outputs):
            return False
        names = {name for name, _ in self._variables.items() ^ record.variables.items()}
        read = [self._command.encode(), *caches.texts(root / name for name in inputs)] if names else []
        words = {os.fsdecode(word) for text in read for word in re.findall(rb"\w+", text)}
        return not (names & words or any(map(_FOR_COMPILERS.match, names)))

    def _refresh(self, slot: Path, record: _Record, commit: str) -> None:
        """Put back what was built and nothing that tests have left, with the other files as ``commit`` has them."""
        root, tree, kept = self._tree(slot), self._repo.tree(commit), {*record.inputs, *record.outputs}
        for name, path in list(_files(root)):
            if name not in kept:
                path.unlink()
        export.export(self._repo, commit, root, only=tree.keys() - kept)
        (slot / "build.json").touch()

    def _evict(self) -> None:
        """Remove builds that were never finished, and the least recently used beyond the limit."""
        with contextlib.suppress(OSError):
            slots = {slot: _load(slot) for slot in {path.with_suffix("") for path in self._home.iterdir()}}
            total = 0
            for slot in sorted(slots, key=lambda slot: -(slot / "build.json").stat().st_mtime if slots[slot] else 0):
                size = record.size if (record := slots[slot]) else MAX_BYTES + 1
                with contextlib.ExitStack() as held:
                    if total + size <= MAX_BYTES:
                        total += size
                    elif _lock(slot, held):
                        shutil.rmtree(slot, ignore_errors=True)
                        slot.with_suffix(".lock").unlink(missing_ok=True)


def _lock(slot: Path, held: contextlib.ExitStack) -> bool:
    with contextlib.suppress(filelock.Timeout):
        held.enter_context(filelock.FileLock(slot.with_suffix(".lock")).acquire(blocking=False))
        return True
    return False


def _load(slot: Path) -> _Record | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return _Record(*json.loads((slot / "build.json").read_bytes()))
    return None


def _files(root: Path) -> Iterator[tuple[str, Path]]:
    for folder, inner, names in os.walk(root):
        paths = [
            *(Path(folder, name) for name in names),
            *filter(Path.is_symlink, (Path(folder, name) for name in inner)),
        ]
        yield from ((path.relative_to(root).as_posix(), path) for path in paths)


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:12]
