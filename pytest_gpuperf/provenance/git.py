"""Asking git about a repository. Nothing here changes the user's tree, index or refs."""

from __future__ import annotations

import functools
import os
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..errors import GpuperfError

# A hook or `git bisect run` exports these, and they would aim every command at that one repository and index.
_LOCAL_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_COMMON_DIR")
DEEPEN = "fetch it all (fetch-depth: 0, or 2147483647 for this branch alone)"


class GitError(GpuperfError):
    pass


def run(cwd: Path, *args: str, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    return os.fsdecode(raw(cwd, *args, stdin=os.fsencode(stdin), env=env))


def raw(cwd: Path, *args: str, stdin: bytes, env: Mapping[str, str] | None, timeout: float = 300) -> bytes:
    variables = {name: value for name, value in os.environ.items() if name not in _LOCAL_VARIABLES}
    variables |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
    variables |= env or {}
    try:
        done = subprocess.run(["git", *args], cwd=cwd, env=variables, input=stdin, capture_output=True, timeout=timeout)
    except subprocess.TimeoutExpired:
        raise GitError(f"git did not finish in {timeout:g} s") from None
    except OSError as error:
        raise GitError(f"git could not be run: {error.strerror}") from None
    if done.returncode:
        raise GitError(_cause((done.stderr or done.stdout).decode(errors="replace")) or f"git {args[0]} failed")
    return done.stdout


def _cause(said: str) -> str:
    """Git's words on one line. It may repeat itself for every file, and the fix tends to come last."""
    worded = (line for line in said.splitlines() if line.strip() and not line.startswith(("hint:", "To ")))
    lines = [line.strip().rstrip(".") for line in worded]
    return "; ".join(lines if len(lines) <= 5 else [*lines[:3], "...", lines[-1]])


class Repo:
    """A work tree, as it stood when first asked. Paths are relative to ``root``, with forward slashes."""

    def __init__(self, folder: Path) -> None:
        self.root = Path(run(folder, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve()
        self._trees: dict[str, dict[str, str]] = {}
        self._blobs: dict[str, str] = {}

    @classmethod
    def around(cls, folder: Path) -> Repo | None:
        """None outside any repository. Every other refusal of git's is raised, since the user can mend it."""
        try:
            return cls(folder)
        except GitError:
            if any((each / ".git").exists() for each in (folder.resolve(), *folder.resolve().parents)):
                raise
            return None

    def _list(self, *args: str) -> list[str]:
        return run(self.root, *args).split("\0")[:-1]

    def resolve(self, ref: str) -> str | None:
        """Return the commit that ``ref`` names, if this clone has it."""
        try:
            return run(self.root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}").strip()
        except (GitError, ValueError):
            return None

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
        return frozenset(self._list("ls-files", "-z", "--cached", "--others", "--exclude-standard"))

    @functools.cached_property
    def tracked(self) -> frozenset[str]:
        return frozenset(self._list("ls-files", "-z", "--cached"))

    @functools.cached_property
    def shallow_ends(self) -> frozenset[str]:
        """The commits at which a shallow clone's history is cut off."""
        path = self.root / run(self.root, "rev-parse", "--git-path", "shallow").removesuffix("\n")
        return frozenset(path.read_text().split() if path.exists() else ())

    def facts(self, commit: str) -> tuple[str, str]:
        """When a commit was made, and its subject."""
        line = run(self.root, "log", "-1", "--no-show-signature", "--format=%cI %s", commit, "--")
        date, _, subject = line.partition(" ")
        return date, subject.strip()[:200]

    def ancestors(self, commit: str) -> list[str]:
        """A commit and those before it, nearest first."""
        return run(self.root, "rev-list", "--date-order", commit, "--").split()

    def descends(self, commit: str, ancestor: str) -> bool:
        """A commit counts as its own ancestor. One that this clone lacks is nobody's."""
        try:
            run(self.root, "merge-base", "--is-ancestor", ancestor, commit)
        except GitError:
            return False
        return True

    def tree(self, commit: str) -> dict[str, str]:
        """Return the object id of each file and submodule in ``commit``."""
        if commit not in self._trees:
            rows = (row.split("\t", 1) for row in self._list("ls-tree", "-r", "-z", commit))
            self._trees[commit] = {path: meta.split()[2] for meta, path in rows}
        return self._trees[commit]

    def blobs(self, paths: Sequence[str]) -> dict[str, str]:
        """Return the object ids that files and submodules in the work tree would have if committed now."""
        missing = [path for path in paths if path not in self._blobs]
        # Reading thousands of files, or large ones, would be slow, and git knows which changed.
        if self.head and (len(missing) > 50 or any(map(self._is_large, missing))):
            committed = self.tree(self.head)
            self._blobs.update({p: committed[p] for p in missing if p in committed and p not in self.modified})
            missing = [path for path in missing if path not in self._blobs]
        for path in (path for path in missing if (self.root / path).is_symlink()):
            self._blobs[path] = run(self.root, "hash-object", "--stdin", stdin=os.readlink(self.root / path)).strip()
        plain = [path for path in missing if path not in self._blobs and (self.root / path).is_file()]
        for start in range(0, len(plain), 200):
            batch = plain[start : start + 200]
            self._blobs.update(zip(batch, run(self.root, "hash-object", "--", *batch).split(), strict=True))
        for path in missing:
            if path in self._blobs or not (self.root / path).is_dir():
                continue
            if (self.root / path / ".git").exists() and (inner := Repo.around(self.root / path)):
                edits = sorted(inner.blobs(sorted(inner.modified)).items()) if inner.modified else None
                self._blobs[path] = str(inner.head) if edits is None else f"{inner.head} {edits}"
            elif self.head and path in self.tree(self.head):  # A submodule that is not checked out.
                self._blobs[path] = self.tree(self.head)[path]
        return {path: self._blobs[path] for path in paths if path in self._blobs}

    def rewritten(self, paths: Iterable[str]) -> None:
        """Tests have written these since the run began. Those that were as committed then keep that object id."""
        if self.head and (clean := set(paths) - self.modified):
            committed = self.tree(self.head)
            self._blobs.update({path: committed[path] for path in clean & committed.keys()})

    def _is_large(self, path: str) -> bool:
        return (self.root / path).is_file() and (self.root / path).stat().st_size > 2**22

    def fetch_files(self, commit: str) -> None:
        """Git would fetch what a partial clone lacks of ``commit`` one file at a time."""
        rows = (row.partition("\n") for row in self._list("config", "--list", "-z"))
        remotes = [key[7:-9] for key, _, value in rows if key.endswith(".promisor") and value == "true"]
        listed = run(self.root, "rev-list", "--objects", "--missing=print", "--no-walk", commit) if remotes else ""
        if missing := [row[1:] for row in listed.splitlines() if row.startswith("?")]:
            quietly = ("--no-tags", "--no-write-fetch-head", "--recurse-submodules=no", "--no-auto-gc")
            fetch = ("-c", "fetch.negotiationAlgorithm=noop", "fetch", *quietly, "--filter=blob:none", "--stdin")
            run(self.root, *fetch, "--", remotes[0], stdin="\n".join(missing) + "\n")
