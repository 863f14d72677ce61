"""Searching a folder, and saying what was passed over."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from .. import units

MAX_NAMED = 30


class Scan(NamedTuple):
    files: list[Path]
    others: list[Path]
    """Among them links to folders, which are not followed, and broken links."""


def scan(place: Path, is_wanted: Callable[[Path], bool]) -> Scan:
    """A file that is asked for by name is always taken."""
    if not place.is_dir():
        return Scan([place] if place.exists() else [], [])
    found = Scan([], [])
    for path in sorted(place.rglob("*")):
        if ".git" not in path.relative_to(place).parts and (path.is_symlink() or not path.is_dir()):
            # macOS leaves a file of metadata beside each one that it copies.
            is_taken = path.is_file() and not path.name.startswith("._") and is_wanted(path)
            (found.files if is_taken else found.others).append(path)
    return found


def passed_over(others: Sequence[Path], place: Path, why: str) -> str:
    names = units.some([path.relative_to(place).as_posix() for path in others], MAX_NAMED)
    return f"passed over in {place}, as {why}: {names}"
