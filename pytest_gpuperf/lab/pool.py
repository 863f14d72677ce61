"""Exports and pairs of helpers, made once for each commit that is raced."""

import functools
import random
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..gate.evidence import NoRace, RaceBroke
from ..provenance.git import GitError, Repo
from ..provenance.sources import Read
from . import caches, export
from .builds import Builds
from .data import Shown
from .process import Helper
from .starting import MAX_DEATHS, Side, Starter

MAX_COMMITS = 4
"""How many commits keep their processes. Each process holds a context on the device."""
PROFILING = -1
"""The number of the pair that profiles. It never takes a timing, because a trace can slow a process for good."""


class Pair(NamedTuple):
    old: Helper
    new: Helper


@dataclass
class _Commit:
    folder: Path
    tree: Path
    pairs: dict[int, Pair] = field(default_factory=dict)
    scanned: set[str] = field(default_factory=set)
    shares_import: bool = True
    shares_triton: bool = True
    deaths: int = 0
    failure: NoRace | None = None


class Pool:
    def __init__(self, repo: Repo, starter: Starter) -> None:
        self._repo, self._starter = repo, starter
        self.new_side = Side("the current code", repo.root)
        self.commits: dict[str, _Commit] = {}
        self._shown: dict[Path, Shown] = {}
        self._toss = random.SystemRandom().getrandbits(1)

    def order(self, number: int) -> int:
        """1 if the old side goes first in this pair, or else -1.

        The order in which processes made their contexts may bias a GPU's timings, so pairs take turns at it.
        """
        return 1 if (number + self._toss) % 2 else -1

    def challenge(self, commit: str) -> None:
        """From now on the new side is an export too."""
        for held in self.commits.values():
            self._stop(held)
            held.deaths, held.failure = 0, None if held.deaths else held.failure
        if (held := self._prepare(commit)).failure:
            raise held.failure
        self.new_side = Side(f"commit {commit[:7]}", held.tree, self._caches(held, "new"))

    def pair(self, commit: str, number: int, read: Read, together: int = 0) -> Pair:
        """``together`` is how many pairs are likely to be needed, so that they can start at the same time."""
        held = self.commits.pop(commit) if commit in self.commits else self._prepare(commit)
        self.commits[commit] = held  # The most recent comes last.
        if held.failure:
            raise held.failure
        try:
            for tree in {held.tree, self.new_side.root} - {self._repo.root}:
                self.shown(tree).add(read.ignored)
            self._scan(held, read)
        except OSError as error:
            raise RaceBroke(f"{commit[:7]} could not be exported: {error}") from None
        if number not in held.pairs:
            for stale in list(self.commits.values())[:-MAX_COMMITS]:
                self._stop(stale)
            sides = [self._old_side(commit, held), self._new_side(held)]
            forked = held.shares_import and self._starter.can_fork(sides[0])
            for each in sorted({number, *range(together)} - held.pairs.keys()):
                step = self.order(each)
                held.pairs[each] = Pair(*[self._starter.start(side, forked=forked) for side in sides[::step]][::step])
        return held.pairs[number]

    def shown(self, tree: Path) -> Shown:
        if tree not in self._shown:
            self._shown[tree] = Shown(self._repo.root, tree)
            self._starter.cleanup.callback(self._shown[tree].remove)
        return self._shown[tree]

    def discard(self, commit: str, number: int, why: NoRace | None = None) -> None:
        """Stop a pair that is in an unknown state. A commit that keeps killing its helpers is given up."""
        held = self.commits[commit]
        for helper in held.pairs.pop(number, ()):
            helper.stop()
        held.deaths += why is not None
        if held.deaths >= MAX_DEATHS:
            held.failure = why
            self._stop(held)

    def _scan(self, held: _Commit, read: Read) -> None:
        """Find out from the project's files, old and new, what the sides may share. Any that share more are stopped."""
        fresh, before = read.files - held.scanned, (held.shares_import, held.shares_triton)
        held.scanned |= fresh
        folders = {folder for name in fresh for folder in Path(name).parents}
        names = [*fresh, *(str(folder / "conftest.py") for folder in folders)]
        texts = caches.texts(root / name for root in (held.tree, self.new_side.root) for name in names)
        held.shares_import &= caches.can_share_import(texts)
        held.shares_triton &= caches.can_share_triton(texts)
        if (held.shares_import, held.shares_triton) != before:
            self._stop(held)

    def _caches(self, held: _Commit, side: str) -> dict[str, str]:
        origin, folder = self._starter.origin, held.folder / side
        names = [*caches.APART, *origin.race_caches, "TMPDIR", *[caches.TRITON] * (not held.shares_triton)]
        for name in names:
            (folder / name.lower()).mkdir(parents=True, exist_ok=True)
        return {caches.TRITON: caches.triton_folder(origin.env)} | {name: str(folder / name.lower()) for name in names}

    def _new_side(self, held: _Commit) -> Side:
        return self.new_side._replace(caches={**self._caches(held, "new"), **self.new_side.caches})

    def _old_side(self, commit: str, held: _Commit) -> Side:
        origin, python = self._starter.origin, None
        if origin.race_python:
            python = self._starter.place(origin.rootdir, held.tree) / Path(origin.race_python).expanduser()
            if not python.is_file():
                advice = "give an absolute path, or have build_command make it"
                raise RaceBroke(f"race_python {origin.race_python} is not in the export of {commit[:7]}; {advice}")
        return Side(f"the old commit {commit[:7]}", held.tree, self._caches(held, "old"), python)

    @functools.cached_property
    def _builds(self) -> Builds | None:
        command = self._starter.origin.build_command
        return Builds(self._repo, self._starter, command) if command else None

    def _prepare(self, commit: str) -> _Commit:
        held = _Commit(Path(), Path())
        try:
            self._starter.prepare()
            held.folder = Path(tempfile.mkdtemp(prefix=commit[:7], dir=self._starter.scratch))
            if self._builds:
                side = Side("", held.tree, self._caches(held, "old"))
                held.tree = self._builds.built(commit, side, held.folder / "build.log")
            else:
                held.tree = held.folder / "tree" / (self._repo.root.name or "root")
                export.export(self._repo, commit, held.tree)
        except NoRace as error:
            held.failure = error
        except (GitError, OSError) as error:
            held.failure = RaceBroke(f"{commit[:7]} could not be exported: {error}")
        return held

    def _stop(self, held: _Commit) -> None:
        for pair in held.pairs.values():
            for helper in pair:
                helper.stop()
        held.pairs.clear()
