"""Finding the commit that holds what a baseline was measured on."""

import functools
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..records import AnyBaseline, Sources
from .git import DEEPEN, GitError
from .repo import Repo
from .sources import Hashes

CANDIDATES = 30
MAX_PATHS = 2000


class Finder:
    """Only a commit that holds the files which the baseline's test read is ever returned."""

    def __init__(self, repo: Repo, baseline_file: Path, outputs: Iterable[Path] = ()) -> None:
        self._repo = repo
        self.hashes = Hashes(repo, baseline_file, outputs)
        self.find = functools.cache(self._search)
        self.whole = functools.cache(lambda commit: self.hashes.whole(repo.tree(commit)))
        """The hash of a commit's whole tree."""

    def commit(self, baseline: AnyBaseline, *, fetch: bool = True) -> str | None:
        return self.find(baseline.commit, baseline.sources, fetch) if baseline.sources else None

    def why_missing(self, baseline: AnyBaseline) -> str:
        """Why ``commit`` found none, and what would allow a race."""
        repo = self._repo
        if baseline.sources is None:
            return "the baseline does not say which code it measured; commit, then run --gpuperf-update"
        if repo.shallow_ends:
            cause = repo.remote.failure or "it has no remote"
            return f"this shallow clone lacks the baseline's commit, which could not be fetched ({cause}); {DEEPEN}"
        advice = "commit it, or run --gpuperf-update on a clean tree"
        if untracked := self.hashes.paths(baseline.sources) - repo.tracked:
            advice = f"git does not track {min(untracked.intersection(baseline.sources.files) or untracked)}; {advice}"
        return f"no commit holds the code that the baseline measured; {advice}"

    def at(self, commit: str, sources: Sources) -> str:
        """The hash that those files have in a commit."""
        return self.hashes.listed(self._repo.tree(commit), sources)

    def holds(self, commit: str, sources: Sources) -> bool:
        return self.at(commit, sources) == sources.hash

    def is_lost(self, baseline: AnyBaseline) -> bool:
        """Whether no commit holds what it read. In a shallow clone that cannot be known."""
        try:
            return baseline.sources is None or not (self._repo.shallow_ends or self.commit(baseline, fetch=False))
        except GitError:
            return False

    def lacks_reads(self, baseline: AnyBaseline, commit: str | None) -> bool:
        """Whether the baseline lists only imported code, and a run of ``commit``, on that code, can complete it."""
        try:
            old = baseline.sources
            return bool(old and not old.watched and commit and self.holds(commit, old))
        except GitError:
            return False

    def _search(self, recorded: str | None, wanted: Sources, fetch: bool) -> str | None:
        """Best is one with the very same tree, since a test may read files in ways that cannot be seen."""
        repo = self._repo
        near = None
        for _ in self._fetching(recorded) if fetch else [None]:
            for commit in self._candidates(recorded, wanted):
                is_recorded = commit == repo.resolve(recorded or "")
                if self.whole(commit) == wanted.tree or (is_recorded and not wanted.tree):
                    return commit
                if is_recorded:
                    near = commit
                # A shallow clone's oldest commit seems to have brought everything, and may be far too new.
                elif commit not in repo.shallow_ends:
                    return commit
            if near and self.hashes.baseline not in repo.tracked:
                break
        return near or self._among_recent(wanted)

    def _fetching(self, recorded: str | None) -> Iterator[None]:
        """Each step has more commits to look at than the last."""
        if recorded and not self._repo.resolve(recorded):
            yield
            self._repo.obtain(recorded)
        yield from self._repo.deepening()

    def _candidates(self, recorded: str | None, wanted: Sources) -> Iterator[str]:
        """After a dirty recording or a squash merge, the code usually arrived with the baseline.

        Searching for the hash finds that commit however the file has been reformatted since.
        """
        if recorded and (commit := self._repo.resolve(recorded)) and self.holds(commit, wanted):
            yield commit
        if baseline := self.hashes.baseline:
            yield from self._holding(wanted, "--reverse", f"-S{wanted.tree or wanted.hash}", "--", baseline)

    def _among_recent(self, wanted: Sources) -> str | None:
        if self._repo.shallow_ends:
            return None
        named = [name.removesuffix("*") for name in wanted.files if not name.startswith("<")]
        searches = (self._holding(wanted, f"-n{CANDIDATES}", "--", *paths) for paths in (named, ()))
        found = [commit for search in searches for commit in search]
        return next((commit for commit in found if self.whole(commit) == wanted.tree), next(iter(found), None))

    def _holding(self, wanted: Sources, *search: str) -> Iterator[str]:
        if self._repo.head:
            found = self._repo.run("log", "--format=%H", "--no-show-signature", "--no-follow", *search).split()
            yield from (commit for commit in found[:CANDIDATES] if self.holds(commit, wanted))

    def changes(self, old: str | None, new: str, sources: Sources) -> list[str]:
        """The commits of main between the two that changed what it reads, oldest first."""
        named = sorted(self.hashes.paths(sources))[:MAX_PATHS]
        repo = self._repo
        for _ in repo.deepening():
            if not old or repo.descends(new, old):
                break
        span = f"{old}..{new}" if old and repo.resolve(old) else new
        return repo.run("rev-list", "--first-parent", "--reverse", span, "--", *named).split()

    def shared(self, commit: str, old: Sources, now: Sources, started: Iterable[str]) -> str:
        """Return a commit that is being raced already and would do as well, or else ``commit``."""
        started = list(started)
        alike = (other for other in started if self._is_alike(commit, other, old, now))
        return commit if commit in started else next(alike, commit)

    def _is_alike(self, commit: str, other: str, old: Sources, now: Sources) -> bool:
        """Whether they differ only in Python files that it does not read. Any other may be read unseen."""
        changed = {path for path, _ in self._repo.tree(commit).items() ^ self._repo.tree(other).items()}
        if not self.holds(other, old) or changed & self.hashes.paths(now):
            return False
        return all(path.endswith(".py") for path in filter(self.hashes.is_in_tree, changed))
