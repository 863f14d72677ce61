"""Showing an export the data that git ignores, such as a downloaded model, and keeping its tests from changing it."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..provenance import sources

MAX_COPIED_BYTES = 2**29
"""For each export. What does not fit is linked."""


class Shown:
    """No commit holds these files, so an export gets the live ones. The guards see that both sides read them."""

    def __init__(self, live: Path, export: Path) -> None:
        self._live, self._export = live, export
        self.files: dict[str, tuple[int, int]] = {}
        """The size and time that each had when it was shown."""
        self._copied: dict[str, int] = {}

    def add(self, ignored: Iterable[str]) -> None:
        data = (name for name in ignored if not name.endswith(sources.CODE_SUFFIXES) and (self._live / name).is_file())
        states = {name: ((found := (self._live / name).stat()).st_size, found.st_mtime_ns) for name in data}
        room = MAX_COPIED_BYTES - sum(self._copied.values())
        for name in sorted(states, key=states.__getitem__):
            source, target, size = self._live / name, self._export / name, states[name][0]
            if os.path.lexists(target) and self.files.get(name, states[name]) == states[name]:
                continue
            target.parent.mkdir(parents=True, exist_ok=True)
            room += self._copied.pop(name, 0)
            with _replacing(target) as fresh:
                if size <= room:
                    shutil.copy2(source, fresh)
                    self._copied[name], room = size, room - size
                else:
                    fresh.symlink_to(source)
            self.files[name] = states[name]

    def remove(self) -> None:
        """A built export is kept, and its size was counted without them."""
        for name in self.files:
            with contextlib.suppress(OSError):
                (self._export / name).unlink()


def copy(source: Path, target: Path) -> None:
    with _replacing(target) as fresh:
        shutil.copy2(source, fresh)


@contextlib.contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    """In one step, since several helpers share an export."""
    yield (fresh := target.with_name(f".gpuperf-{os.getpid()}"))
    fresh.replace(target)
