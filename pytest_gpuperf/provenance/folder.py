"""A project's files where git cannot say what they are."""

import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

MAX_FILES = 20_000
MAX_WHOLE_BYTES = 2**27
"""Few hosts take a commit with a larger file, so its object id is not worth the time."""
HEAD_BYTES = 2**24
_NOT_THE_PROJECTS = {"CACHEDIR.TAG", "pyvenv.cfg", "conda-meta"}
"""A folder that holds one of these is a cache or an environment."""


class Folder:
    """It stands as it did when first asked. Paths are relative to ``root``, with forward slashes."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._blobs: dict[str, str | None] = {}

    @functools.cached_property
    def files(self) -> frozenset[str]:
        """Empty if there are too many, as when the rootdir is a home folder."""
        found: list[str] = []
        for place, folders, names in os.walk(self.root):
            if _NOT_THE_PROJECTS.intersection(names + folders) and place != str(self.root):
                folders.clear()
                continue
            folders[:] = [name for name in folders if name not in (".git", "__pycache__")]
            inside = Path(place).relative_to(self.root)
            found += [(inside / name).as_posix() for name in names]
            if len(found) > MAX_FILES:
                return frozenset()
        return frozenset(found)

    @functools.cached_property
    def tracked(self) -> frozenset[str]:
        return frozenset()

    def owner(self, path: str) -> str | None:
        """What stands for a file among ``files``. None if git ignores it."""
        return path if (self.root / path).is_file() else None

    def blobs(self, paths: Iterable[str]) -> dict[str, str]:
        """The object ids that those which exist would have if committed now."""
        paths = list(paths)
        if missing := [path for path in paths if path not in self._blobs]:
            self._blobs |= dict.fromkeys(missing) | self._hash(missing)
        return {path: blob for path in paths if (blob := self._blobs[path])}

    def _hash(self, paths: list[str]) -> dict[str, str | None]:
        return {path: _blob(self.root / path) for path in paths}

    def size(self, path: str) -> int:
        try:
            return (self.root / path).lstat().st_size
        except OSError:
            return 0


def _blob(path: Path) -> str | None:
    try:
        if path.is_symlink():
            content = os.fsencode(os.readlink(path))
        elif path.is_file() and path.stat().st_size <= MAX_WHOLE_BYTES:
            content = path.read_bytes()
        else:
            return fingerprint(path) or None
    except OSError:
        return None
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def fingerprint(path: Path) -> str:
    """The size and a hash of the beginning. Empty if it cannot be read."""
    try:
        if not path.is_file():  # Opening a pipe would block.
            return ""
        with path.open("rb") as file:
            return f"{path.stat().st_size} {hashlib.sha256(file.read(HEAD_BYTES)).hexdigest()}"
    except OSError:
        return ""
