"""Working out which project files each benchmark has read."""

import functools
import os
from collections.abc import Collection, Iterable
from pathlib import Path

import pytest

from ..provenance import loaded
from ..provenance.folder import Folder
from ..provenance.sources import VERSION_FILES, Read
from .watch import Watch


class FilesRead:
    def __init__(self, project: Folder, watch: Watch, ini: Path | None) -> None:
        self._project = project
        self._watch = watch
        self._loaded = {str(ini)} if ini else set()
        self._in_project = functools.cache(self._name_and_link)
        self._sorted = functools.lru_cache(maxsize=1)(self._sort)

    def of(self, item: pytest.Item, modules: Iterable[str], ignored: frozenset[str]) -> Read:
        """``modules`` are those loaded since the last call. ``ignored`` count as such unless git tracks them."""
        reads = self._watch.reads
        self._loaded.update(modules)
        read, paths = self._sorted(str(item.path), ignored, (len(self._loaded), len(reads.opened), len(reads.made)))
        nodes = {"", *(node.nodeid for node in item.listchain())}
        own = (name for path, name in paths.items() if not nodes.isdisjoint(reads.opened.get(path, ())))
        return read._replace(own=frozenset(own))

    def _sort(self, test_file: str, ignored: frozenset[str], _progress: object) -> tuple[Read, dict[str, str]]:
        """Also returns the name of each ignored file, by its path.

        Other test modules were loaded by collection, not by this test.
        """
        project, reads = self._project, self._watch.reads
        paths = (self._loaded.union(reads.opened.copy()) - self._watch.test_files - reads.made) | {test_file}
        files, unowned = set(), {}
        for path in paths:
            for name in self._in_project(path):
                is_ignored = name in ignored and name not in project.tracked
                if not is_ignored and (owner := project.owner(name)):
                    files.add(owner)
                elif self._matters(name):
                    unowned[path] = name
        made = {name for path in reads.made.copy() for name in self._in_project(path)} - project.tracked
        read = Read(frozenset(files), frozenset(unowned.values()), made=frozenset(filter(self._matters, made)))
        outside = (loaded.real(path) for path in reads.cached.copy() if not self._in_project(path))
        return read._replace(cached=frozenset(outside)), unowned

    def _matters(self, name: str) -> bool:
        return Path(name).name not in VERSION_FILES and (self._project.root / name).is_file()

    def _name_and_link(self, path: str) -> Collection[str]:
        """The file, and any link of the project's that led to it."""
        root = self._project.root
        names = {loaded.in_project(path, root)}
        if path.startswith(f"{root}{os.sep}") and os.path.realpath(path) != path:
            names.add(self._project.owner(Path(path).relative_to(root).as_posix()))
        return [name for name in names if name and not name.startswith(".git/")]
