"""How much memory there is for more processes."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

_GROUPS = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")
_FILES = {
    "": ("memory.max", "memory.current", "inactive_file"),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file"),
}
"""For the second version of control groups and the first: the limit, the use, and what of that is only a cache."""


class Room(NamedTuple):
    free: int
    total: int


def of_the_host() -> Room:
    """A container's limit counts, and psutil does not see it."""
    machine = psutil.virtual_memory()
    rooms = [Room(machine.available, machine.total), *_of_control_groups()]
    return Room(min(each.free for each in rooms), min(each.total for each in rooms))


def _of_control_groups() -> Iterator[Room]:
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, kind, path = line.split(":", 2)
        for group in (Path(path), *Path(path).parents) if kind in _FILES else ():
            with contextlib.suppress(OSError, ValueError, KeyError):  # It has no limit.
                yield _of_group(_GROUPS / kind / group.relative_to("/"), *_FILES[kind])


def _of_group(folder: Path, limit: str, used: str, cache: str) -> Room:
    total = int((folder / limit).read_text())
    facts = dict(line.split() for line in (folder / "memory.stat").read_text().splitlines())
    return Room(total - int((folder / used).read_text()) + int(facts[cache]), total)
