"""A history's files, by relative name. Writes are held back, so that a change can be made again on a newer state."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..errors import GpuperfError
from ..store import reading, writing
from ..store.limits import Limit


class Files(ABC):
    def __init__(self, shown: str) -> None:
        self.shown = shown
        self.written: dict[str, bytes] = {}

    def read(self, name: str, limit: Limit) -> bytes | None:
        """A file that is larger than its limit is refused."""
        return self.written[name] if name in self.written else self._read(name, limit)

    def exists(self, name: str) -> bool:
        return name in self.written or self._exists(name)

    def names(self, folder: str) -> list[str]:
        """Every file under ``folder``, at any depth."""
        return sorted({*self._names(folder), *(name for name in self.written if name.startswith(f"{folder}/"))})

    def expect(self, names: Sequence[str]) -> None:  # noqa: B027
        """Say which files are about to be read, in this order."""

    @abstractmethod
    def _read(self, name: str, limit: Limit) -> bytes | None: ...

    @abstractmethod
    def _exists(self, name: str) -> bool: ...

    @abstractmethod
    def _names(self, folder: str) -> Iterator[str]: ...


class Folder(Files):
    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise GpuperfError(f"the history {root} is not a folder")
        super().__init__(str(root))
        self.root = root

    def _read(self, name: str, limit: Limit) -> bytes | None:
        if not self._exists(name):
            return None
        raw = reading.read_bytes(self.root / name, limit)
        limit.check_size(len(raw), self.root / name)
        return raw

    def _exists(self, name: str) -> bool:
        return os.path.lexists(self.root / name)

    def _names(self, folder: str) -> Iterator[str]:
        for parent, _, files in os.walk(self.root / folder):
            inner = Path(parent).relative_to(self.root).as_posix()
            yield from (f"{inner}/{name}" for name in files if not name.startswith("."))

    def save(self) -> None:
        for name, data in self.written.items():
            writing.write_bytes(self.root / name, data)
