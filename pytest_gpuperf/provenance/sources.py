"""Hashing what a test has read, and the whole project, so that the commit which holds them can be found later.

The hashes cover git object ids, so they can be checked against any commit without checking that commit out.
"""

import functools
import hashlib
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ..records import Ignored, Sources
from ..work import FOLDER
from .folder import Folder, fingerprint

NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".hip", ".ptx", ".pyx", ".rs", ".metal")
CODE_SUFFIXES = (".py", ".so", ".pyd", ".dylib", ".cubin", *NATIVE_SUFFIXES)
BINARY_SUFFIXES = (
    *(".pt", ".pth", ".pt2", ".ptl", ".safetensors", ".onnx", ".engine", ".plan", ".gguf", ".pb", ".tflite", ".model"),
    *(".bin", ".dat", ".h5", ".hdf5", ".parquet", ".arrow", ".feather", ".cubin", ".fatbin", ".hsaco"),
)
ALLOWANCES = "gpuperf-allowances"
PROSE_SUFFIXES = (".md", ".rst")
VERSION_FILES = ("_version.py", "version.py", "__version__.py")
"""Build tools generate these and git ignores them. They hold no kernel."""
MAX_LISTED = 8
"""With more, a package is listed as ``folder/``, every ``.py`` file under it, and other files as ``folder/*``."""
MAX_UNTRACKED_BYTES = 2**26
"""Beyond this in all, untracked files count towards the whole tree by their sizes and times."""


class Read(NamedTuple):
    """What a test may have read, by paths relative to the project's root."""

    files: frozenset[str]
    ignored: frozenset[str]
    own: frozenset[str] = frozenset()
    """Those of ``ignored`` that this very test read."""
    made: frozenset[str] = frozenset()
    """Untracked files that the run wrote before any read. Each is scratch, or a cache that a later run finds."""
    cached: frozenset[str] = frozenset()
    """The whole path of each such file that the project's code has made outside the project."""


class Hashes:
    def __init__(self, project: Folder, baseline_file: Path, outputs: Iterable[Path] = ()) -> None:
        """``outputs`` are the files and folders that runs write."""
        self._project = project
        self.baseline = self._relative(baseline_file)
        folder = posixpath.dirname(self.baseline or "")
        top = posixpath.dirname(folder) if posixpath.basename(folder) == FOLDER else folder
        self._baseline_folders = {folder, top, posixpath.join(top, FOLDER)} - {""} if self.baseline else set()
        self._outputs = tuple(f"{name}/" for name in map(self._relative, outputs) if name)
        self._fingerprint = functools.cache(lambda name: fingerprint(project.root / name))
        self._listing = functools.cache(self._list)

    def _relative(self, path: Path) -> str | None:
        path = path.resolve()
        return path.relative_to(self._project.root).as_posix() if path.is_relative_to(self._project.root) else None

    def snapshot(self, read: Read, options: str | None) -> Sources:
        files, hashed = self._listing(read.files)
        return Sources(
            hash=hashed,
            files=files,
            watched=True,
            tree=self.tree,
            ignored=self._contents(read.ignored) if read.ignored else None,
            ignored_files=self._ignored(read),
            options=options,
        )

    @functools.cached_property
    def tree(self) -> str | None:
        """The hash of the whole project as it stands."""
        project = self._project
        names = (name for name in project.files if name in project.tracked or not f"{name}/".startswith(self._outputs))
        return content(project, list(filter(self.is_in_tree, names))) if project.files else None

    def whole(self, blobs: Mapping[str, str]) -> str:
        """What ``tree`` is for a commit's files."""
        return digest({path: blob for path, blob in blobs.items() if self.is_in_tree(path)})

    def listed(self, blobs: Mapping[str, str], sources: Sources) -> str:
        """What the hash of ``sources`` is for a commit's files."""
        return digest({path: blobs[path] for path in self._expand(sources.files, blobs) if path in blobs})

    def is_current(self, sources: Sources) -> bool:
        return digest(self._project.blobs(self.paths(sources))) == sources.hash

    def paths(self, sources: Sources) -> set[str]:
        """The files of the work tree that it stands for."""
        return self._expand(sources.files, self._project.files)

    def _counts(self, path: str) -> bool:
        """Recording changes baselines and allowances, so they cannot be part of what was recorded."""
        is_beside = path.endswith(".json") and posixpath.dirname(path) in self._baseline_folders
        return not (path == self.baseline or is_beside or f"/{ALLOWANCES}/" in f"/{path}")

    def is_in_tree(self, path: str) -> bool:
        return self._counts(path) and not path.endswith((".pyc", *PROSE_SUFFIXES))

    def _contents(self, names: Iterable[str]) -> str:
        return digest({name: self._fingerprint(name) for name in names})

    def _ignored(self, read: Read) -> tuple[Ignored, ...]:
        """Many in one of the project's top folders count as one."""
        by_folder = defaultdict(set)
        for name in read.ignored | read.made:
            by_folder[name[: name.find("/") + 1] or "./"].add(name)
        found = []
        for folder, names in sorted(by_folder.items()):
            groups = {folder: names} if len(names) > 2 * MAX_LISTED else {name: {name} for name in sorted(names)}
            for name, members in groups.items():
                if members <= read.made:
                    found.append(Ignored(name, self._contents(members), "made"))
                else:
                    found.append(
                        Ignored(name, self._contents(members - read.made), "own" if members & read.own else None)
                    )
        return tuple(found)

    def _list(self, read: frozenset[str]) -> tuple[tuple[str, ...], str]:
        """A short list that covers those files, and its hash."""
        project = self._project
        groups = defaultdict(set)
        for name in read:
            groups[self._group(name)].add(name)
        names = set(read)
        for group, members in groups.items():
            if group and len(members) > MAX_LISTED:
                # An untracked file that it did not read may never be committed, and then no commit would match.
                unread = self._expand([group], project.files) - members
                if not project.tracked or unread <= project.tracked:
                    names = names - members | {group}
        return tuple(sorted(names)), digest(project.blobs(self._expand(names, project.files)))

    def _group(self, name: str) -> str | None:
        files, folders = self._project.files, PurePosixPath(name).parents[:-1]
        if name not in files or not folders:
            return None
        if not name.endswith(".py"):
            return f"{folders[0]}/*"
        return next((f"{folder}/" for folder in reversed(folders) if f"{folder}/__init__.py" in files), None)

    def _expand(self, files: Collection[str], known: Collection[str]) -> set[str]:
        packages = tuple(name for name in files if name.endswith("/"))
        groups = {name for name in files if name.endswith(("/", "/*")) or name in ("<native>", "<binary>")}
        inside = {
            path
            for path in (known if groups else ())
            if (path.startswith(packages) and path.endswith(".py"))
            or _kind(path) in groups
            or (f"{posixpath.dirname(path)}/*" in groups and self._counts(path))
        }
        return inside | (set(files) - groups)


def content(project: Folder, names: Collection[str]) -> str:
    """A hash of those files that never takes long, since git already knows the object ids of most."""
    untracked = {name for name in names if name not in project.tracked}
    if sum(map(project.size, untracked)) <= MAX_UNTRACKED_BYTES:
        return digest(project.blobs(names))
    return digest(project.blobs(set(names) - untracked) | {name: _stamp(project.root / name) for name in untracked})


def _stamp(path: Path) -> str:
    try:
        status = path.lstat()
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns}"


def _kind(path: str) -> str | None:
    """Baselines of format 1 may list every file of a kind, and their hashes cannot be made again without them."""
    if path.endswith(NATIVE_SUFFIXES) and not path.startswith("build/"):
        return "<native>"
    return "<binary>" if path.endswith(BINARY_SUFFIXES) else None


def digest(blobs: Mapping[str, str]) -> str:
    text = "".join(f"{path}\0{blob}\n" for path, blob in sorted(blobs.items()))
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()[:16]
