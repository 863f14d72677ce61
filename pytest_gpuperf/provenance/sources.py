"""Hashing the project files that a test has read, so that the commit holding exactly those can be found later.

The hashes cover git object ids, so they can be checked against any commit without checking that commit out.
"""

import functools
import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..records import Sources
from .git import Repo

NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".hip", ".ptx", ".pyx", ".rs", ".metal")
CODE_SUFFIXES = (".py", ".so", ".pyd", ".dylib", ".cubin", *NATIVE_SUFFIXES)
BINARY_SUFFIXES = (
    *(".pt", ".pth", ".pt2", ".ptl", ".safetensors", ".onnx", ".engine", ".plan", ".gguf", ".pb", ".tflite", ".model"),
    *(".bin", ".dat", ".h5", ".hdf5", ".parquet", ".arrow", ".feather", ".cubin", ".fatbin", ".hsaco"),
)
NATIVE, BINARY = "<native>", "<binary>"
"""Stand for every file of those kinds, since compilers and libraries open them unseen."""
ALLOWANCES = "gpuperf-allowances"
PROSE_SUFFIXES = (".md", ".rst")
VERSION_FILES = ("_version.py", "version.py", "__version__.py")
"""Build tools generate these and git ignores them. They hold no kernel."""
MAX_LISTED = 8
"""With more, a package is listed as ``folder/``, every ``.py`` file under it, and other files as ``folder/*``."""
MAX_HASHED_BYTES = 2**24


class Read(NamedTuple):
    """What a test has read, by paths relative to the git root."""

    files: frozenset[str]
    ignored: frozenset[str]
    unseen: bool
    """It may have read any other file too."""
    read_back: frozenset[str] = frozenset()
    made: frozenset[str] = frozenset()
    """Ignored files that the run wrote before any read. Each is either scratch, or a cache that a later run finds."""


class Hashes:
    def __init__(self, repo: Repo, baseline_file: Path) -> None:
        self._repo, file = repo, baseline_file.resolve()
        self.baseline = file.relative_to(repo.root).as_posix() if file.is_relative_to(repo.root) else None
        self._ignored: dict[str, str] = {}

    def snapshot(self, read: Read, options: str | None) -> Sources:
        repo, files = self._repo, self._listed(read.files)
        made = {self._contents(read.ignored | names) for names in (read.read_back, read.made) if names}
        present = self._expand(files, repo.files)
        strays = set(present) - repo.tracked - set(self._expand(read.files, repo.files))
        whole = self._now(present, read.unseen)
        return Sources(
            hash=whole[0],
            files=files,
            watched=True,
            tree=whole[1] if read.unseen else None,
            ignored=self._contents(read.ignored) if read.ignored else None,
            made=tuple(sorted(made)) or None,
            options=options,
            tracked=self._now(set(present) - strays, read.unseen) if strays else None,
        )

    def matches(self, commit: str, sources: Sources, *, exactly: bool = True) -> bool:
        """Unless ``exactly``, only in the files that the test was seen to read."""
        listed, tree = self.at(commit, sources), self._repo.tree(commit)
        return any(
            listed == each.hash and not (exactly and each.tree and each.tree != self._whole(tree))
            for each in readings(sources)
        )

    def at(self, commit: str, sources: Sources) -> str:
        """The hash that those files have in a commit."""
        tree = self._repo.tree(commit)
        return _digest({path: tree[path] for path in self._expand(sources.files, tree) if path in tree})

    def is_current(self, sources: Sources) -> bool:
        now = self._now(self._expand(sources.files, self._repo.files), sources.tree is not None)
        return any(now == (each.hash, each.tree)[: len(now)] for each in readings(sources))

    def paths(self, sources: Sources) -> set[str]:
        """The files of the work tree that it stands for."""
        listed = set(self._expand(sources.files, self._repo.files))
        return listed | set(filter(self.counts, self._repo.tracked)) if sources.tree else listed

    def _now(self, paths: Collection[str], with_tree: bool) -> tuple[str, ...]:
        """The hash of those files in the work tree, and that of the tree with them."""
        listed = _digest(self._repo.blobs(sorted(paths)))
        return (
            (listed, self._whole(self._repo.blobs(sorted({*self._repo.tracked, *paths})))) if with_tree else (listed,)
        )

    def _whole(self, blobs: Mapping[str, str]) -> str:
        return _digest({path: blob for path, blob in blobs.items() if self.counts(path)})

    def counts(self, path: str) -> bool:
        """Recording changes baselines and allowances, so they cannot be part of what was recorded."""
        folder = posixpath.dirname(self.baseline or "")
        is_beside = folder and path.endswith(".json") and posixpath.dirname(path) == folder
        return not (path == self.baseline or is_beside or f"/{ALLOWANCES}/" in f"/{path}")

    def _contents(self, names: Iterable[str]) -> str:
        return _digest({name: self._content(name) for name in names})

    def _content(self, name: str) -> str:
        if name not in self._ignored:
            try:
                with (path := self._repo.root / name).open("rb") as file:
                    self._ignored[name] = (
                        f"{path.stat().st_size} {hashlib.sha256(file.read(MAX_HASHED_BYTES)).hexdigest()}"
                    )
            except OSError:
                return ""
        return self._ignored[name]

    @functools.cached_property
    def _kinds(self) -> set[str]:
        return set(filter(None, map(_kind, self._repo.files)))

    def _listed(self, files: Iterable[str]) -> tuple[str, ...]:
        names, groups = {*files, *self._kinds}, defaultdict(list)
        for name in names - self._kinds:
            if name.endswith(".py"):
                groups[_package(self._repo, name)].append(name)
            elif folder := posixpath.dirname(name):
                groups[f"{folder}/*"].append(name)
        for group, members in groups.items():
            if group and (len(members) > MAX_LISTED or group in names):
                names = names.difference(members) | {group}
        return tuple(sorted(names))

    def _expand(self, files: Collection[str], known: Collection[str]) -> list[str]:
        packages, wanted = tuple(name for name in files if name.endswith("/")), set(files)
        groups = {name for name in files if name.endswith(("/", "/*")) or name in (NATIVE, BINARY)}
        inside = {
            path
            for path in (known if groups else ())
            if (path.startswith(packages) and path.endswith(".py"))
            or _kind(path) in groups
            or (f"{posixpath.dirname(path)}/*" in groups and self.counts(path))
        }
        return sorted(inside | (wanted - groups))


def readings(sources: Sources) -> list[Sources]:
    """With the untracked files that it may have read unseen, then without. They may never be committed."""
    whole, hashes = replace(sources, tracked=None), sources.tracked
    return [whole, replace(whole, hash=hashes[0], tree=whole.tree and hashes[-1])] if hashes else [whole]


def same_ignored(then: Sources, now: Sources) -> bool:
    """Whether the ignored files are the same, whichever of the two runs had to make them."""
    return not {then.ignored, *(then.made or ())}.isdisjoint({now.ignored, *(now.made or ())})


def owner(repo: Repo, path: str) -> str | None:
    """The file itself or the submodule or link that it lies in, or None if git ignores it."""
    return next((name for name in (path, *map(str, PurePosixPath(path).parents)) if name in repo.files), None)


def _package(repo: Repo, path: str) -> str | None:
    folders = [f"{parent}/" for parent in PurePosixPath(path).parents if f"{parent}/__init__.py" in repo.files]
    return folders[-1] if folders else None


def _kind(path: str) -> str | None:
    if path.endswith(NATIVE_SUFFIXES) and not path.startswith("build/"):
        return NATIVE
    return BINARY if path.endswith(BINARY_SUFFIXES) else None


def _digest(blobs: Mapping[str, str]) -> str:
    text = "".join(f"{path}\0{blob}\n" for path, blob in sorted(blobs.items()))
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()[:16]
