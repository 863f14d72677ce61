"""Asking git about a repository. Nothing here changes the user's tree, index or refs."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from . import git
from .fetching import Fetcher
from .folder import MAX_WHOLE_BYTES, Folder
from .git import GitError

DEPTHS = (64, 1024, 2**31 - 1)
"""How far a shallow clone's history is fetched, try by try. To git the last means all of it."""
BATCH = 200


class Repo(Folder):
    """A work tree, and the commits that it has or that have been fetched for it."""

    def __init__(self, folder: Path) -> None:
        top, shallow_file = git.run(folder, "rev-parse", "--show-toplevel", "--git-path", "shallow").split("\n")[:2]
        super().__init__(Path(top))
        self.remote = Fetcher(self.root, folder.resolve() / shallow_file)
        self._trees: dict[str, dict[str, str]] = {}

    @classmethod
    def around(cls, folder: Path) -> Repo | None:
        """None outside any repository. Every other refusal of git's is raised, since the user can mend it."""
        try:
            return cls(folder)
        except GitError:
            if any((each / ".git").exists() for each in (folder.resolve(), *folder.resolve().parents)):
                raise
            return None

    def run(self, *args: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
        return git.run(self.root, *args, stdin=stdin, env={**self.remote.env, **(env or {})})

    def _list(self, *args: str) -> list[str]:
        return self.run(*args).split("\0")[:-1]

    def resolve(self, ref: str) -> str | None:
        """Return the commit that ``ref`` names, if this clone has it."""
        try:
            return self.run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").strip()
        except (GitError, ValueError):
            return None

    def obtain(self, ref: str) -> str | None:
        """As ``resolve``, but a commit that is given by its full id is fetched if need be."""
        if (commit := self.resolve(ref)) or not re.fullmatch(r"[0-9a-f]{40,64}", ref):
            return commit
        self.remote.fetch(ref, depth=1 if self.shallow_ends else None)
        return self.resolve(ref)

    def deepening(self) -> Iterator[None]:
        """A step for the history as it is, then one for each fetch that adds to a shallow clone's."""
        yield
        for depth in DEPTHS:
            if not (ends := self.shallow_ends):
                return
            self.remote.fetch(*sorted(ends), depth=depth)
            if self.shallow_ends == ends:
                return
            yield

    @functools.cached_property
    def head(self) -> str | None:
        return self.resolve("HEAD")

    @functools.cached_property
    def modified(self) -> frozenset[str]:
        """Tracked files that differ from HEAD."""
        rows = self._list("status", "--porcelain", "-z", "--no-renames", "--untracked-files=no")
        return frozenset(row[3:] for row in rows)

    @functools.cached_property
    def files(self) -> frozenset[str]:
        """Files that are in a commit or could be added to one: everything that is not ignored."""
        return self.tracked.union(self._list("ls-files", "-z", "--others", "--exclude-standard"))

    @functools.cached_property
    def tracked(self) -> frozenset[str]:
        return frozenset(self._list("ls-files", "-z", "--cached"))

    def owner(self, path: str) -> str | None:
        """The file itself or the submodule or link that it lies in, or None if git ignores it."""
        return next((name for name in (path, *map(str, PurePosixPath(path).parents)) if name in self.files), None)

    @property
    def shallow_ends(self) -> frozenset[str]:
        """The commits at which a shallow clone's history is cut off."""
        path = self.remote.shallow_file
        return frozenset(path.read_text().split() if path.exists() else ())

    def facts(self, commit: str) -> tuple[str, str]:
        """When a commit was made, and its subject."""
        line = self.run("log", "-1", "--no-show-signature", "--format=%cI %s", commit, "--")
        date, _, subject = line.partition(" ")
        return date, subject.strip()[:200]

    def ancestors(self, commit: str) -> list[str]:
        """A commit and those before it, nearest first."""
        return self.run("rev-list", "--date-order", commit, "--").split()

    def descends(self, commit: str, ancestor: str) -> bool:
        """A commit counts as its own ancestor. One that this clone lacks is nobody's."""
        try:
            self.run("merge-base", "--is-ancestor", ancestor, commit)
        except GitError:
            return False
        return True

    def leads_to(self, commit: str, ancestor: str) -> bool:
        """As ``descends``, with as much of a shallow clone's past fetched as that takes."""
        return any(self.descends(commit, ancestor) for _ in self.deepening())

    def tree(self, commit: str) -> dict[str, str]:
        """Return the object id of each file and submodule in ``commit``."""
        if commit not in self._trees:
            rows = (row.split("\t", 1) for row in self._list("ls-tree", "-r", "-z", commit))
            self._trees[commit] = {path: meta.split()[2] for meta, path in rows}
        return self._trees[commit]

    def _hash(self, paths: list[str]) -> dict[str, str | None]:
        """A file that was as committed when the run began counts so, whatever a test has written to it since."""
        committed = self.tree(self.head) if self.head else {}
        found: dict[str, str | None] = {
            path: committed[path] for path in paths if path in committed and path not in self.modified
        }
        rest = [path for path in paths if path not in found]
        plain = list(filter(self._is_plain, rest))
        for start in range(0, len(plain), BATCH):  # Git knows of line endings and LFS.
            batch = plain[start : start + BATCH]
            found.update(zip(batch, self.run("hash-object", "--", *batch).split(), strict=True))
        for path in rest:
            if not (self.root / path).is_symlink() and (self.root / path / ".git").exists():
                inner = Repo(self.root / path)
                edits = sorted(inner.blobs(inner.modified).items())
                found[path] = f"{inner.head} {edits}" if inner.modified else inner.head
        return found | super()._hash([path for path in rest if path not in found])

    def _is_plain(self, name: str) -> bool:
        path = self.root / name
        is_wanted = name in self.tracked or self.size(name) <= MAX_WHOLE_BYTES
        return is_wanted and os.access(path, os.R_OK) and path.is_file() and not path.is_symlink()

    def fetch_files(self, commit: str) -> None:
        """Git would fetch what a partial clone lacks of ``commit`` one file at a time."""
        remotes = [key[7:-9] for key, value in self.remote.config if key.endswith(".promisor") and value == "true"]
        listed = self.run("rev-list", "--objects", "--missing=print", "--no-walk", commit) if remotes else ""
        if missing := [row[1:] for row in listed.splitlines() if row.startswith("?")]:
            quietly = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--no-auto-gc")
            fetch = ("-c", "fetch.negotiationAlgorithm=noop", "fetch", *quietly, "--filter=blob:none", "--stdin")
            self.run(*fetch, "--", remotes[0], stdin="\n".join(missing) + "\n")
