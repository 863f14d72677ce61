"""Exports and pairs of helpers, made once for each commit that is raced."""

import random
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..gate.evidence import NoRace, RaceBroke
from ..provenance import loaded
from ..provenance.git import Repo
from . import export
from .process import Helper
from .starting import MAX_DEATHS, Starter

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
    deaths: int = 0
    failure: NoRace | None = None


class Pool:
    def __init__(self, repo: Repo, starter: Starter) -> None:
        self._repo, self._starter = repo, starter
        self.commits: dict[str, _Commit] = {}
        self._toss = random.SystemRandom().getrandbits(1)

    def order(self, number: int) -> int:
        """1 if the old side goes first in this pair, or else -1.

        The order in which processes made their contexts may bias a GPU's timings, so two pairs take opposite ones.
        """
        return 1 if (number + self._toss) % 2 else -1

    def pair(self, commit: str, number: int) -> Pair:
        held = self.commits.pop(commit) if commit in self.commits else self._prepare(commit)
        self.commits[commit] = held  # The most recent comes last.
        if held.failure:
            raise held.failure
        if number not in held.pairs:
            for stale in list(self.commits.values())[:-MAX_COMMITS]:
                self._stop(stale)
            old = (f"the old commit {commit[:7]}", held.tree, held.folder / "old")
            sides, step = [old, ("the current code", self._repo.root, held.folder / "new")], self.order(number)
            held.pairs[number] = Pair(*[self._starter.start(*side) for side in sides[::step]][::step])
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
        starter, folder = self._starter, Path()
        try:
            folder = Path(tempfile.mkdtemp(prefix=commit[:7], dir=starter.scratch))
            tree = folder / "tree" / (self._repo.root.name or "root")
            export.export(self._repo, commit, tree, loaded.ProjectFiles(self._repo.root).current())
            if command := starter.origin.build_command:
                rootdir, env = starter.place(starter.origin.rootdir, tree), starter.environment(tree, folder / "old")
                export.build(command, rootdir, env, folder / "build.log", starter.waiting)
        except NoRace as error:
            return _Commit(folder, folder, failure=error)
        except OSError as error:
            return _Commit(folder, folder, failure=RaceBroke(f"{commit[:7]} could not be exported: {error}"))
        return _Commit(folder, tree)

    def _stop(self, held: _Commit) -> None:
        for pair in held.pairs.values():
            for helper in pair:
                helper.stop()
        held.pairs.clear()
