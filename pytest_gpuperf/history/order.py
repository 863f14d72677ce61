"""Where a run's commit stands on main. Runs finish in any order, so the order of recording says nothing."""

import contextlib
import functools
from collections.abc import Mapping
from datetime import datetime, timezone

from ..provenance.repo import Repo
from ..records import AnyEntry, Recorded, Run


def timestamp(text: str | None) -> int | None:
    with contextlib.suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat((text or "").replace("Z", "+00:00"))
        seconds = int(moment.replace(tzinfo=moment.tzinfo or timezone.utc).timestamp())
        return min(max(0, seconds), 10**11)
    return None


class Position:
    def __init__(self, run: Run, repo: Repo | None) -> None:
        self.commit = run.commit
        self.repo = repo if repo and run.commit and repo.resolve(run.commit) else None
        """The project's repository, if the command was run in one that has the commit."""
        for _ in self.repo.deepening() if self.repo else ():  # Only all of its past gives a commit its place.
            pass
        committed, self.subject = self.repo.facts(str(run.commit)) if self.repo else (run.committed, run.subject)
        self.time = timestamp(committed) or timestamp(run.started) or int(datetime.now().timestamp())
        self._descends = functools.cache(self.repo.descends) if self.repo else None

    @functools.cached_property
    def depth(self) -> int | None:
        """The number of commits up to this one, which orders them whatever their dates say."""
        if self.repo is None or self.repo.shallow_ends:
            return None
        return int(self.repo.run("rev-list", "--count", str(self.commit)))

    def ancestors(self) -> list[str]:
        return self.repo.ancestors(str(self.commit)) if self.repo else []

    def _is_ancestor(self, old: str | None, new: str | None) -> bool:
        return bool(self._descends and old and new and old != new and self._descends(new, old))

    def precedes(self, commit: str | None) -> bool:
        return self._is_ancestor(self.commit, commit)

    def is_older_than(self, entry: AnyEntry) -> bool:
        return bool(entry.recorded and self.is_before(entry.recorded)) or self.precedes(entry.baseline.commit)

    def is_before(self, other: Recorded) -> bool:
        if other.commit is not None and other.commit == self.commit:
            return False
        earlier = self.time < other.time or (self.time == other.time and self._lacks(other.commit))
        return self.precedes(other.commit) or (earlier and not self._is_ancestor(other.commit, self.commit))

    def _lacks(self, commit: str | None) -> bool:
        """A runner's clone has every earlier commit, and no later one."""
        return bool(commit and self.repo and not self.repo.shallow_ends and not self.repo.resolve(commit))

    def is_late(self, entries: Mapping[str, AnyEntry]) -> bool:
        """Whether a newer commit is recorded in them."""
        newest = {Recorded(each.recorded.commit, each.recorded.time) for each in entries.values() if each.recorded}
        return any(map(self.is_before, newest))
