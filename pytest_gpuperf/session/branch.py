"""What the work tree is to main: the commit that it builds on, and the allowances that it brings."""

import contextlib
import functools
from collections.abc import MutableMapping
from dataclasses import replace
from pathlib import Path

from ..gate.entries import renamed
from ..provenance.git import GitError, Repo
from ..provenance.mainline import Mainline
from ..provenance.sources import ALLOWANCES
from ..records import Entry, Grant
from ..store.allowances import Allowances


class Branch:
    def __init__(
        self, root: Path, repo: Repo | None, name: str | None, entries: MutableMapping[str, Entry], against: str | None
    ) -> None:
        """Gives ``entries`` the names that allowances give them."""
        self._repo, self._entries, self._against = repo, entries, against
        self._main = Mainline(repo, name) if repo else None
        self.allowances = Allowances(root)
        self._place = functools.cache(self._locate)
        for old, new in self.allowances.renames(entries).items():
            entries[new] = renamed(entries.pop(old), old, new)

    @property
    def on_main(self) -> bool | None:
        return self._main.is_checked_out if self._main else None

    def base(self, entry: Entry | None) -> str | None:
        """In a clone without main, the commit in which the history last saw it."""
        if self._repo is None or self._main is None or self.on_main:
            return None
        seen = entry and (entry.absence.since if entry.absence else entry.lapse and entry.lapse.commit)
        return self._main.base or (seen if seen and seen != self._repo.head and self._repo.resolve(seen) else None)

    def grants(self, key: str) -> tuple[Grant, ...]:
        placed = ((each, self._place(each.file)) for each in self.allowances.grants(key, self._entries))
        return tuple(replace(each, arrived=arrived, of_main=of_main) for each, (arrived, of_main) in placed)

    def brings(self, file: str) -> bool:
        """Whether an allowance has yet to reach main."""
        return self._place(file) == (None, False)

    def inherits(self, file: str) -> bool:
        """Whether this is a branch that has an allowance from main."""
        return self._place(file)[1]

    def _locate(self, file: str) -> tuple[str | None, bool]:
        repo, folder = self._repo, self.allowances.root.resolve() / ALLOWANCES
        with contextlib.suppress(GitError):
            if repo and self._main:
                path = (folder / file).relative_to(repo.root).as_posix()
                base = self._against or self._main.base
                of_main = bool(base and path in repo.tree(base))
                return self._main.arrival(path) if of_main or (self.on_main and not base) else None, of_main
        return None, False
