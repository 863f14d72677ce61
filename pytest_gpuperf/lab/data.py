"""Showing an export the data that git ignores, such as a downloaded model."""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from ..provenance import sources

MAX_COPIED_BYTES = 2**29
"""For each export. What does not fit is linked, and cannot be written."""


class Shown:
    """No commit holds these files, so an export gets the live ones. The guards see that both sides read them."""

    def __init__(self, live: Path, export: Path) -> None:
        self._live = live
        self._export = export
        self.files: dict[str, tuple[int, int]] = {}
        """The size and time that each had when it was shown."""
        self._copied: dict[str, int] = {}

    def add(self, ignored: Iterable[str]) -> None:
        data = (name for name in ignored if not name.endswith(sources.CODE_SUFFIXES) and (self._live / name).is_file())
        states = {name: _state(self._live / name) for name in filter(self._is_inside, data)}
        for name in sorted(states, key=states.__getitem__):
            target = self._export / name
            if os.path.lexists(target) and self.files.get(name, states[name]) == states[name]:
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            self._copied[name] = states[name][0]
            if sum(self._copied.values()) <= MAX_COPIED_BYTES:
                _copy(self._live / name, target)
            else:
                del self._copied[name]
                target.unlink(missing_ok=True)
                target.symlink_to(self._live / name)
            self.files[name] = states[name]

    def remove(self) -> None:
        """A built export is kept, and its size was counted without them."""
        for name in filter(self._is_inside, self.files):
            with contextlib.suppress(OSError):
                (self._export / name).unlink()

    def _is_inside(self, name: str) -> bool:
        """The old commit may hold or make a link to a live folder, and this process is not confined."""
        return (self._export / name).parent.resolve().is_relative_to(self._export.resolve())


def _state(path: Path) -> tuple[int, int]:
    found = path.stat()
    return found.st_size, found.st_mtime_ns


def _copy(source: Path, target: Path) -> None:
    """In one step, since several helpers share an export, and never through a link at ``target``."""
    fresh = target.with_name(f".gpuperf-{os.getpid()}")
    shutil.copy2(source, fresh)
    fresh.replace(target)
