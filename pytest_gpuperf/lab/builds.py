"""Running ``build_command`` in an export, and keeping the result for later runs of the same commit and command.

Builds hold absolute paths, so each stays in the slot where it was made.
"""

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import string
import subprocess
import sys
from pathlib import Path

import filelock
import platformdirs

from ..errors import NoRace
from ..provenance.repo import Repo
from . import export, logbook, process, redirect, sandbox
from .starting import Side, Starter

LIMIT_S = 3600
MAX_BYTES = 5 * 2**30
_FOR_COMPILERS = ("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "PATH", "CPATH", "LIBRARY_PATH")
_FOR_TOOLKITS = ("CUDA_HOME", "CUDA_PATH", "NVCC", "TORCH", "PYTORCH", "CMAKE", "ROCM")
"""How the names of variables begin."""
_MANIFEST = "files.json"
"""The size and time of each file as the build left it. It is written last, and touched at each use."""


class Builds:
    def __init__(self, repo: Repo, starter: Starter, command: str) -> None:
        self._repo = repo
        self._starter = starter
        self._command = command
        self._home = _home(repo.root) or starter.home.scratch
        if self._home != starter.home.scratch:
            starter.home.cleanup.callback(_evict, self._home)

    def built(self, commit: str) -> Path:
        """Return the tree, which is this run's alone until it ends."""
        key = self._key(commit)
        slots = (self._home / f"{key}-{number}" for number in itertools.count())
        slot = next(slot for slot in slots if _lock(slot, self._starter.home.cleanup))
        tree = export.tree_in(slot, self._repo)
        if not _tidy(slot, tree):
            shutil.rmtree(slot, ignore_errors=True)
            with self._starter.home.janitor.minding(slot):
                export.export(self._repo, commit, tree)
                self._run(Side(f"the old commit {commit[:7]}", tree, is_raced=True))
                (slot / _MANIFEST).write_text(json.dumps(_files(tree)))
        return tree

    def _key(self, commit: str) -> str:
        """A build with other compiler flags, or against another torch, would be a wrong opponent."""
        origin = self._starter.origin
        command = string.Template(self._command).safe_substitute(origin.env)
        names = sorted(name for name in origin.env if name in _FOR_COMPILERS or name.startswith(_FOR_TOOLKITS))
        variables = {name: origin.env[name] for name in names}
        installed = [sorted(each.name for each in Path(entry).glob("*.*-info")) for entry in origin.path()]
        folder = os.path.relpath(origin.rootdir, self._repo.root)
        facts = (commit, command, variables, sys.executable, installed, self._repo.root.name, folder)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]

    def _run(self, side: Side) -> None:
        starter = self._starter
        folder = starter.home.new_folder()
        env = starter.environment(side, folder)
        env["XDG_CACHE_HOME"] = str(folder / "cache")  # uv and ccache fail without one that they can write to.
        env["PYTHONPATH"] = redirect.for_children(self._repo.root, side.root, folder, env.get("PYTHONPATH"))
        cwd = starter.place(starter.origin.rootdir, side.root)
        command = sandbox.command(starter.writable(side, folder), self._command)
        child = process.detached(command, cwd, env, folder / "log", stdin=subprocess.PIPE)
        with starter.home.janitor.running(child):  # Only then may it begin.
            assert child.stdin is not None
            with contextlib.suppress(OSError), child.stdin as go:
                go.write(b"\n")
            if not process.ends_within(child, LIMIT_S, starter.waiting):
                raise NoRace(f"build_command did not finish in {LIMIT_S} s; have it build only what the tests load")
        if child.returncode:
            problem = f"build_command exited with {child.returncode} in {side.label}"
            log = starter.logbook.keep(problem, logbook.tail(folder / "log"))
            raise NoRace(f"{problem} ({log}); it must work in a fresh clone of that, and write only there")


def _home(live: Path) -> Path | None:
    """Not in the live tree, where the old side's files would be taken for live ones."""
    home = platformdirs.user_cache_path("pytest-gpuperf").resolve() / "builds"
    if home.is_relative_to(live):
        return None
    with contextlib.suppress(OSError):
        home.mkdir(parents=True, exist_ok=True)
    return home if os.access(home, os.W_OK) else None


def _tidy(slot: Path, tree: Path) -> bool:
    """Remove what tests have left in a kept build. False if there is none, or if they have changed it."""
    built = _manifest(slot)
    found = _files(tree)
    if not built or any(found.get(name) != state for name, state in built.items()):
        return False
    for name in found.keys() - built.keys():
        (tree / name).unlink()
    (slot / _MANIFEST).touch()
    return True


def _evict(home: Path) -> None:
    """Remove builds that were never finished, and the least recently used beyond the limit."""
    with contextlib.suppress(OSError):
        slots = {path.with_suffix("") for path in home.iterdir()}
        sizes = {slot: sum(size for size, _ in files.values()) for slot in slots if (files := _manifest(slot))}
        room = MAX_BYTES
        for slot in sorted(sizes, key=lambda slot: (slot / _MANIFEST).stat().st_mtime, reverse=True):
            if sizes[slot] <= room:
                room -= sizes[slot]
                slots.remove(slot)
        for slot in slots:
            with contextlib.ExitStack() as held:
                if _lock(slot, held):
                    shutil.rmtree(slot, ignore_errors=True)
                    slot.with_suffix(".lock").unlink(missing_ok=True)


def _lock(slot: Path, held: contextlib.ExitStack) -> bool:
    with contextlib.suppress(filelock.Timeout):
        held.enter_context(filelock.FileLock(slot.with_suffix(".lock")).acquire(blocking=False))
        return True
    return False


def _manifest(slot: Path) -> dict[str, list[int]]:
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads((slot / _MANIFEST).read_bytes()))
    return {}


def _files(tree: Path) -> dict[str, list[int]]:
    paths = (Path(folder, name) for folder, _, names in os.walk(tree) for name in names)
    states = {path.relative_to(tree).as_posix(): path.lstat() for path in paths}
    return {name: [state.st_size, state.st_mtime_ns] for name, state in states.items()}
