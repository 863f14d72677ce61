"""What the work tree is to main: the commit that it builds on, and the allowances that it brings."""

import contextlib
import functools
from collections.abc import MutableMapping
from dataclasses import replace
from pathlib import Path

from ..gate.entries import renamed
from ..provenance.commits import Finder
from ..provenance.git import GitError
from ..provenance.mainline import Mainline
from ..provenance.repo import Repo
from ..provenance.sources import ALLOWANCES
from ..records import Allowance, AnyEntry
from ..store.allowances import Allowances
from . import real_files


class Branch:
    def __init__(
        self,
        root: Path,
        repo: Repo | None,
        name: str | None,
        entries: MutableMapping[str, AnyEntry],
        against: str | None,
    ) -> None:
        self._repo = repo
        self._entries = entries
        self._against = against
        self._main = Mainline(repo, name) if repo else None
        self.allowances = Allowances(root)
        self._place = functools.cache(self._locate)
        self._files_at = functools.cache(self._list)
        self.rename(entries)

    def rename(self, entries: MutableMapping[str, AnyEntry]) -> None:
        """Give them the names that allowances give them."""
        for old, new in self.allowances.renames(entries).items():
            entries[new] = renamed(entries.pop(old), old, new)

    @property
    def on_main(self) -> bool | None:
        return self._main.is_checked_out if self._main else None

    def base(self, entry: AnyEntry | None) -> str | None:
        """In a clone without main, the commit in which the history last saw it."""
        if self._repo is None or self._main is None or self.on_main:
            return None
        seen = entry and (entry.absence.since if entry.absence else entry.unapproved and entry.unapproved.commit)
        if base := self._main.fetched_base or self._main.base:
            return base
        return self._repo.resolve(seen) if seen and seen != self._repo.head else None

    @real_files.in_reach()
    def allowances_for(self, key: str) -> tuple[Allowance, ...]:
        return tuple(self._placed(each, self._entries.get(key)) for each in self.allowances.naming(key, self._entries))

    def old_ids(self, key: str) -> list[str]:
        """By its allowances."""
        return [each.was for each in self.allowances.naming(key, self._entries) if each.was]

    def _placed(self, given: Allowance, entry: AnyEntry | None) -> Allowance:
        is_used = given.spent or (entry is not None and given.file in entry.used)
        arrived, of_main = self._place(given.file, fetch=not is_used)
        if entry and self._was_used_as_another(given.file, entry):
            given = replace(given, spent=True)
        if entry and entry.unapproved and self.base(entry) and given.file in self._files_at(entry.unapproved.commit):
            # Main was recorded with it, so its change is part of how slow main is, and must not count on top of that.
            return replace(given, arrived=arrived, of_main=True, with_main=True)
        return replace(given, arrived=arrived, of_main=of_main)

    def main_alone_changed(self, entry: AnyEntry, baseline_file: Path) -> bool:
        """Whether main has changed what a test read since it was last recorded, and this branch has not."""
        repo, then = self._repo, entry.baseline.sources
        with contextlib.suppress(GitError):
            if repo and then and (base := self.base(entry)):
                finder = Finder(repo, baseline_file)
                recorded = entry.recorded and entry.recorded.commit and repo.obtain(entry.recorded.commit)
                before = finder.at(recorded, then) if recorded else then.hash
                # A new conftest file can take a test away too.
                conftests = [name for name in repo.files if name.endswith("conftest.py")]
                wider = replace(then, files=(*then.files, *conftests))
                is_untouched = finder.hashes.is_current(replace(wider, hash=finder.at(base, wider)))
                return is_untouched and finder.at(base, then) != before
        return False

    def _was_used_as_another(self, file: str, entry: AnyEntry) -> bool:
        """Whether it is a file that the entry has used, moved to another name."""
        gone = [each for each in entry.used if not (self.allowances.root / ALLOWANCES / each).exists()]
        with contextlib.suppress(GitError):
            if gone and self._repo and (blob := self._repo.blobs([path := f"{self._folder}{file}"]).get(path)):
                commits = (entry.baseline.commit, entry.recorded.commit if entry.recorded else None)
                return any(self._files_at(commit).get(each) == blob for commit in commits for each in gone)
        return False

    def brings(self, file: str) -> bool:
        """Whether an allowance has yet to reach main."""
        return self._place(file) == (None, False)

    def inherits(self, file: str) -> bool:
        """Whether this is a branch that has an allowance from main."""
        return self._place(file)[1]

    def _locate(self, file: str, fetch: bool = False) -> tuple[str | None, bool]:
        if self._main is None or self._folder is None:
            return None, False
        base = self._against or (self._main.fetched_base if fetch else self._main.base)
        of_main = file in self._files_at(base)
        return self._main.arrival(self._folder + file) if of_main or (self.on_main and not base) else None, of_main

    @functools.cached_property
    def _folder(self) -> str | None:
        """As git names it."""
        folder = self.allowances.root.resolve() / ALLOWANCES
        return f"{folder.relative_to(self._repo.root).as_posix()}/" if self._repo else None

    def _list(self, commit: str | None) -> dict[str, str]:
        """The object id of each allowance in a commit, if this clone has it."""
        with contextlib.suppress(GitError):
            if self._repo and commit and (folder := self._folder):
                tree = self._repo.tree(commit)
                return {path.removeprefix(folder): tree[path] for path in tree if path.startswith(folder)}
        return {}
