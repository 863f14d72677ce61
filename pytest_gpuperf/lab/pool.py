"""Exports and pairs of helpers, made once for each commit that is raced."""

import functools
import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..errors import NoRace
from ..provenance.git import GitError
from ..provenance.repo import Repo
from . import export
from .builds import Builds
from .data import Shown
from .helper import MAX_DEATHS, Helper
from .starting import Side, Starter

MAX_COMMITS = 4
"""How many commits keep their processes. Each process holds a context on the device."""
PROFILING = -1
"""The number of the pair that profiles. It never takes a timing, because a trace can slow a process for good."""
LARGE = -2
"""That of the one pair that loads large fixtures."""
_FOR_A_BROKEN_COMMIT = (
    "a race needs a commit in which this test runs as it does here: record on one, or name one in --gpuperf-against"
)


class Pair(NamedTuple):
    old: Helper
    new: Helper


@dataclass
class _Commit:
    tree: Path = Path()
    pairs: dict[int, Pair] = field(default_factory=dict)
    deaths: int = 0
    failure: NoRace | None = None

    def stop(self) -> None:
        for pair in self.pairs.values():
            for helper in pair:
                helper.stop()
        self.pairs.clear()


class Pool:
    def __init__(self, repo: Repo, starter: Starter, resident: Callable[[], Helper]) -> None:
        self._resident = resident
        self._repo = repo
        self._starter = starter
        self.new_side = Side("the current code", repo.root, is_raced=True)
        self.commits: dict[str, _Commit] = {}
        self.shown: dict[Path, Shown] = {}
        self._toss = random.SystemRandom().getrandbits(1)

    def order(self, number: int) -> int:
        """1 if the old side goes first in this pair, or else -1.

        The order in which processes made their contexts may bias a GPU's timings, so pairs take turns at it.
        """
        return 1 if (number + self._toss) % 2 else -1

    def challenge(self, commit: str) -> None:
        """From now on the new side is an export too."""
        self._starter.check_sandbox()
        for held in self.commits.values():
            held.stop()
            if held.deaths:  # They may have been the last challenger's.
                held.deaths = 0
                held.failure = None
        self.new_side = Side(f"commit {commit[:7]}", self._held(commit).tree, is_raced=True)

    def pair(self, commit: str, number: int, ignored: Iterable[str], together: int = 0) -> Pair:
        """``together`` is how many pairs are likely to be needed, so that they can start at the same time."""
        self._starter.check_sandbox()
        held = self._held(commit)
        try:
            for tree in {held.tree, self.new_side.root} - {self._repo.root}:
                self.shown[tree].add(ignored)
        except OSError as error:
            raise _not_exported(commit, error) from None
        for each, pair in list(held.pairs.items()):
            if not all(helper.alive for helper in pair):  # They have given their memory back.
                self.discard(commit, each)
        if number == LARGE and number not in held.pairs:
            held.pairs[number] = self._large_pair(commit, held.tree)
        if number not in held.pairs:
            for stale in list(self.commits.values())[:-MAX_COMMITS]:
                stale.stop()
            sides = [self._old_side(commit, held.tree), self.new_side]
            for each in sorted({number, *range(together)} - held.pairs.keys()):
                step = self.order(each)
                helpers = [Helper(self._starter, side) for side in sides[::step]]
                held.pairs[each] = Pair(*helpers[::step])
        return held.pairs[number]

    def helpers(self, commit: str) -> list[Helper]:
        return [helper for pair in self.commits[commit].pairs.values() for helper in pair]

    def _large_pair(self, commit: str, tree: Path) -> Pair:
        """It takes the place of any other commit's."""
        for held in self.commits.values():
            if other := held.pairs.pop(LARGE, None):
                other.old.stop()
        is_live = self.new_side.root == self._repo.root
        new = self._resident() if is_live else Helper(self._starter, self.new_side)
        return Pair(Helper(self._starter, self._old_side(commit, tree)), new)

    def discard(self, commit: str, number: int, why: NoRace | None = None) -> None:
        """Stop a pair that is in an unknown state. A commit that keeps killing its helpers is given up."""
        held = self.commits[commit]
        for helper in held.pairs.pop(number, ()):
            helper.stop()
        if why is not None:
            held.deaths += 1
        if held.deaths >= MAX_DEATHS:
            held.failure = why
            held.stop()

    def _old_side(self, commit: str, tree: Path) -> Side:
        origin = self._starter.origin
        side = Side(f"the old commit {commit[:7]}", tree, is_raced=True, advice=_FOR_A_BROKEN_COMMIT)
        given = origin.settings.race_python
        if not given:
            return side
        python = self._starter.place(origin.rootdir, tree) / Path(given).expanduser()
        if not python.is_file():
            advice = "give an absolute path, or have build_command make it"
            raise NoRace(f"race_python {given} is not in the export of {commit[:7]}; {advice}")
        return side._replace(python=python)

    def _held(self, commit: str) -> _Commit:
        held = self.commits.pop(commit, None)
        if held is None:
            try:
                held = _Commit(self._exported(commit))
            except NoRace as error:
                held = _Commit(failure=error)
        self.commits[commit] = held  # The most recent comes last.
        if held.failure:
            raise held.failure
        return held

    @functools.cached_property
    def _builds(self) -> Builds | None:
        command = self._starter.origin.settings.build_command
        return Builds(self._repo, self._starter, command) if command else None

    def _exported(self, commit: str) -> Path:
        self._starter.prepare()
        try:
            if self._builds:
                tree = self._builds.built(commit)
            else:
                tree = export.tree_in(self._starter.home.new_folder(), self._repo)
                export.export(self._repo, commit, tree)
        except (GitError, OSError) as error:
            raise _not_exported(commit, error) from None
        self.shown[tree] = Shown(self._repo.root, tree)
        self._starter.home.cleanup.callback(self.shown[tree].remove)
        return tree


def _not_exported(commit: str, error: Exception) -> NoRace:
    advice = "a race needs git to be able to check it out, and room for it in $TMPDIR"
    return NoRace(f"{commit[:7]} could not be exported: {error}; {advice}")
