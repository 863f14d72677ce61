"""Finding the commit that holds what a baseline was measured on, and whether a test now reads anything else."""

import functools
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ..records import Baseline, Sources
from . import git
from .git import Repo
from .sources import PROSE_SUFFIXES, Hashes, readings

CANDIDATES = 30
MAX_PATHS = 2000


class Finder:
    """Only a commit whose files match the baseline's hash is ever returned."""

    def __init__(self, repo: Repo, baseline_file: Path) -> None:
        self._repo, self.hashes = repo, Hashes(repo, baseline_file)
        self._find, self._reads_as = functools.cache(self._search), functools.cache(self._compare)
        self.reads_as_commit = functools.cache(self._compare_with_commit)
        self.is_tree_of = functools.cache(self._is_tree_of)

    def commit(self, baseline: Baseline) -> str | None:
        return self._find(baseline.commit, baseline.sources)[0] if baseline.sources else None

    def is_exact(self, baseline: Baseline) -> bool:
        """Whether that commit also holds the files that the test may have read unseen."""
        return baseline.sources is not None and self._find(baseline.commit, baseline.sources)[1]

    def is_lost(self, baseline: Baseline) -> bool:
        """Whether no commit holds what it read. In a shallow clone that cannot be known."""
        try:
            return baseline.sources is None or not (self._repo.shallow_ends or self.is_exact(baseline))
        except git.GitError:
            return False

    def lacks_reads(self, baseline: Baseline, commit: str | None) -> bool:
        """Whether the baseline lists only imported code, and a run of ``commit``, on that very code, can complete it."""
        try:
            old = baseline.sources
            return bool(old and not old.watched and commit and self.hashes.matches(commit, old))
        except git.GitError:
            return False

    def reads_as(self, baseline: Baseline, now: Sources) -> bool:
        """Whether nothing that the test read then, or reads now, has changed."""
        return baseline.sources is not None and self._reads_as(baseline.commit, baseline.sources, now)

    def _compare(self, recorded: str | None, old: Sources, now: Sources) -> bool:
        if not old.watched or not now.same_ignored(old) or not self.hashes.is_current(old):
            return False
        if not (more := self.hashes.paths(now) - self.hashes.paths(old)):
            return True
        commit = self._find(recorded, old)[0]  # Other tests have run before it this time, or it has found a new file.
        return commit is not None and not self._differing(commit, more)

    def _compare_with_commit(self, commit: str, now: Sources) -> bool:
        """What that commit's test would read is not known, and could be any file that has gone since."""
        present = self._repo.files - {path for path in self._repo.modified if not (self._repo.root / path).exists()}
        gone = [
            path
            for path in self._repo.tree(commit).keys() - present
            if not path.endswith(PROSE_SUFFIXES) and self.hashes.counts(path)
        ]
        return not (gone or now.ignored) and self.hashes.matches(commit, readings(now)[0])

    def _is_tree_of(self, commit: str) -> bool:
        paths = filter(self.hashes.counts, self._repo.tracked | self._repo.tree(commit).keys())
        return not self._differing(commit, [path for path in paths if not path.endswith(PROSE_SUFFIXES)])

    def _differing(self, commit: str, paths: Collection[str]) -> bool:
        tree, blobs = self._repo.tree(commit), self._repo.blobs(sorted(paths))
        return any(tree.get(path) != blobs.get(path) for path in paths)

    def _search(self, recorded: str | None, wanted: Sources) -> tuple[str | None, bool]:
        searches = (self._search_for(recorded, each) for each in readings(wanted))
        return next((found for found in searches if found[0]), (None, False))

    def _search_for(self, recorded: str | None, wanted: Sources) -> tuple[str | None, bool]:
        near = []
        for commit in self._candidates(recorded, wanted):
            if self.hashes.matches(commit, wanted):
                return commit, True
            near += [commit] * bool(wanted.tree and self.hashes.matches(commit, wanted, exactly=False))
        # The recorded commit does not hold what was measured, so the one that brought the baseline is the better guess.
        return next((commit for commit in near if commit != recorded), next(iter(near), None)), False

    def _candidates(self, recorded: str | None, wanted: Sources) -> Iterator[str]:
        repo, baseline = self._repo, self.hashes.baseline
        if recorded and (commit := repo.resolve(recorded)):
            yield commit
        if repo.head is None:
            return
        # After a dirty recording or a squash merge, the code usually arrived with the baseline. Searching for the hash
        # finds that commit however the file has been reformatted since. Failing that, try those that changed the code.
        searches = [["--reverse", f"-S{wanted.tree or wanted.hash}", "--", baseline]] if baseline else []
        named = [name.removesuffix("*") for name in wanted.files if not name.startswith("<")]
        searches += [[f"-n{CANDIDATES}", "--", *named], [f"-n{CANDIDATES}", "--"]]
        for search in searches:
            found = git.run(repo.root, "log", "--format=%H", "--no-show-signature", "--no-follow", *search).split()
            # A shallow clone's oldest commit seems to have introduced everything, and may be far newer than the baseline.
            yield from (commit for commit in found[:CANDIDATES] if commit not in repo.shallow_ends)

    def changes(self, old: str | None, new: str, sources: Sources) -> list[str]:
        """The commits of main between the two that changed what it reads, oldest first."""
        named = [] if sources.tree else sorted(self.hashes.paths(sources))[:MAX_PATHS]
        span = f"{old}..{new}" if old and self._repo.resolve(old) else new
        return git.run(self._repo.root, "rev-list", "--first-parent", "--reverse", span, "--", *named).split()

    def shared(self, commit: str, old: Sources, now: Sources, started: Iterable[str]) -> str:
        """Return a commit that is being raced already and would do as well, or else ``commit``."""
        started = list(started)
        return commit if commit in started else next((c for c in started if self._alike(commit, c, old, now)), commit)

    def _alike(self, commit: str, other: str, old: Sources, now: Sources) -> bool:
        changed = {path for path, _ in self._repo.tree(commit).items() ^ self._repo.tree(other).items()}
        if not self.hashes.matches(other, old) or changed & self.hashes.paths(now):
            return False
        inert = (".py", *PROSE_SUFFIXES)
        return bool(old.watched) or all(path.endswith(inert) or path == self.hashes.baseline for path in changed)
