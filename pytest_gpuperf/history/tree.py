"""A history's files as they are in one git commit, read and changed without a work tree."""

import contextlib
import functools
import io
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from .. import secrets
from ..provenance import git
from ..provenance.git import GitError
from ..store.limits import MIB, Limit
from .files import Files

BATCH_BYTES = 16 * MIB
_NOBODY = {"NAME": "gpuperf", "EMAIL": "gpuperf@localhost"}
_IDENTITY = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _NOBODY.items()}


class Git:
    """Runs git in one repository, and keeps a URL's credentials out of every error."""

    def __init__(self, folder: Path, env: Mapping[str, str] | None = None, url: str = "") -> None:
        self.folder = folder
        self._env = dict(env or {})
        self._url = url

    def raw(self, *args: str, stdin: bytes = b"", **env: str) -> bytes:
        try:
            return git.raw(self.folder, *args, stdin=stdin, env={**self._env, **env})
        except GitError as error:
            raise GitError(secrets.about(self._url, str(error))) from None

    def __call__(self, *args: str, stdin: str = "", **env: str) -> str:
        return self.raw(*args, stdin=stdin.encode("utf-8", "replace"), **env).decode("utf-8", "replace").strip()

    def commit_of(self, ref: str) -> str | None:
        with contextlib.suppress(GitError):
            return self("rev-parse", "--verify", "--quiet", ref)
        return None

    @functools.cached_property
    def identity(self) -> dict[str, str]:
        """A CI runner often has none of its own."""
        try:
            self("var", "GIT_COMMITTER_IDENT")
        except GitError:
            return _IDENTITY
        return {}


class Tree(Files):
    def __init__(self, run: Git, commit: str | None, shown: str, *, offline: bool = False) -> None:
        """``offline`` hides the files that were never downloaded."""
        super().__init__(shown)
        self._git = run
        self.commit = commit
        self._offline = offline
        self._ahead: dict[str, bytes] = {}
        self._queue: list[str] = []
        self._sizes: dict[str, int] = {}

    @functools.cached_property
    def _objects(self) -> dict[str, str]:
        listing = self._git("ls-tree", "-r", "-z", self.commit) if self.commit else ""
        rows = (row.split("\t", 1) for row in listing.split("\0")[:-1])
        hidden = self._missing() if self._offline else set()
        return {name: meta.split()[2] for meta, name in rows if meta.split()[2] not in hidden}

    def _missing(self) -> set[str]:
        listed = self._git("rev-list", "--objects", "--missing=print", "--no-walk", str(self.commit)).splitlines()
        return {line[1:] for line in listed if line.startswith("?")}

    def expect(self, names: Sequence[str]) -> None:
        self._queue = [name for name in reversed(names) if name in self._objects]
        if wanted := self._queue and self._missing().intersection(map(self._objects.get, self._queue)):
            # In one request: on its own, git would ask the server for each in turn.
            options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--filter=blob:none", "--stdin")
            self._git("-c", "fetch.negotiationAlgorithm=noop", "fetch", "origin", *options, stdin="\n".join(wanted))
        self._measure(self._queue)

    def _measure(self, names: Sequence[str]) -> None:
        rows = self._cat("--batch-check", names).splitlines() if names else []
        self._sizes |= {name: int(row.split()[2]) for name, row in zip(names, rows, strict=True) if b" blob " in row}

    def _cat(self, option: str, names: Sequence[str]) -> bytes:
        return self._git.raw("cat-file", option, stdin="".join(f"{self._objects[each]}\n" for each in names).encode())

    def _read(self, name: str, limit: Limit) -> bytes | None:
        if name not in self._objects:
            return None
        if name not in self._sizes:
            self._measure([name])
        if name not in self._sizes:
            raise GitError(f"{name} could not be downloaded from {self.shown}")
        limit.check_size(self._sizes[name], f"{self.shown}/{name}")
        if name not in self._ahead:
            names = self._batch(name)
            stream = io.BytesIO(self._cat("--batch", names))
            for each in names:
                stream.readline()
                self._ahead[each] = stream.read(self._sizes[each])
                stream.readline()
        return self._ahead.pop(name)

    def _batch(self, name: str) -> list[str]:
        """That file, and as many of those that are expected next as there is room for."""
        names = [name]
        room = BATCH_BYTES
        while self._queue and room > 0:
            each = self._queue.pop()
            if each != name and self._sizes.get(each, BATCH_BYTES) < BATCH_BYTES:
                names.append(each)
                room -= self._sizes[each]
        return names

    def _exists(self, name: str) -> bool:
        return name in self._objects

    def _names(self, folder: str) -> Iterator[str]:
        return (name for name in self._objects if name.startswith(f"{folder}/"))

    def save(self, message: str) -> str | None:
        """Return a new commit on top of this one, or this one if nothing was written."""
        if not self.written:
            return self.commit
        run = self._git
        rows = []
        for name, data in self.written.items():
            blob = run.raw("hash-object", "-w", "--stdin", stdin=data).decode().strip()
            rows.append(f"100644 {blob}\t{name}\0")
        with tempfile.TemporaryDirectory() as scratch:
            index = {"GIT_INDEX_FILE": f"{scratch}/index"}
            run("read-tree", self.commit or "--empty", **index)
            run("update-index", "-z", "--index-info", stdin="".join(rows), **index)
            tree = run("write-tree", "--missing-ok", **index)
        parent = ("-p", self.commit) if self.commit else ()
        return run("commit-tree", tree, *parent, stdin=message.replace("\0", ""), **run.identity)
