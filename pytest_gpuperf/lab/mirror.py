"""A throwaway copy of the live tree, for a second process whose tests write into their project."""

import contextlib
import os
import shutil
from collections import deque
from pathlib import Path

from . import data

MAX_ENTRIES = 50_000
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


def make(live: Path, target: Path, scratch: Path) -> None:
    """The smallest files and the nearest folders are copied. The rest are links, through which nothing is written."""
    files: list[os.DirEntry[str]] = []
    folders = deque([live])
    seen = 0
    while folders:
        folder = folders.popleft()
        there = target / folder.relative_to(live)
        if folder != live and (seen > MAX_ENTRIES or not _is_the_projects(folder, scratch)):
            there.symlink_to(folder)
            continue
        there.mkdir(parents=True)
        entries = list(os.scandir(folder))
        seen += len(entries)
        folders += (Path(each) for each in entries if each.is_dir(follow_symlinks=False))
        files += (each for each in entries if not each.is_dir(follow_symlinks=False))
    room = data.MAX_COPIED_BYTES
    for entry in sorted(files, key=lambda each: each.stat(follow_symlinks=False).st_size):
        there = target / Path(entry).relative_to(live)
        room -= entry.stat(follow_symlinks=False).st_size
        with contextlib.suppress(PermissionError):  # The test cannot read it either.
            if room >= 0 and entry.is_file(follow_symlinks=False):
                shutil.copy2(entry, there)
            else:
                there.symlink_to(entry)


def _is_the_projects(folder: Path, scratch: Path) -> bool:
    if folder.name == ".git" or folder == scratch or not os.access(folder, os.R_OK | os.X_OK):
        return False
    return not any((folder / mark).exists() for mark in _MARKS_OF_AN_ENVIRONMENT)
