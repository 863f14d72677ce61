"""The project as it is installed from a wheel. A package that equals the project's own files stands for them."""

import filecmp
import functools
import os
from collections import defaultdict
from pathlib import Path, PurePosixPath

from . import loaded, sources
from .folder import Folder


class Copies:
    def __init__(self, project: Folder) -> None:
        self._project = project
        self._root_of = functools.cache(self._find_root)

    def original(self, path: str) -> str:
        """The project's file of which that is a copy, or else itself."""
        packages = loaded.packages_folder(path)
        name = path[len(packages) + 1 :] if packages else ""
        root = packages and self._root_of(packages, name.partition(os.sep)[0])
        return str(root / name) if root else path

    def roots(self) -> list[str]:
        """The project's folders from which a process would import what this one has from copies."""
        tops = {(packages, path) for path in loaded.module_files() if (packages := loaded.packages_folder(path))}
        found = (self._root_of(packages, path[len(packages) + 1 :].partition(os.sep)[0]) for packages, path in tops)
        return sorted({str(each) for each in found if each})

    def _find_root(self, packages: str, top: str) -> Path | None:
        """One with compiled modules has none, since no commit holds those."""
        for root in self._places.get(top, ()):
            installed = Path(packages, top)
            files = [installed] if installed.is_file() else installed.rglob("*")
            code = (each for each in files if each.name.endswith(sources.CODE_SUFFIXES))
            if all(_is_copy(each, root / each.relative_to(packages)) for each in code):
                return root
        return None

    @functools.cached_property
    def _places(self) -> dict[str, list[Path]]:
        """By the name of a module or a package, the folders that hold one. The nearest to the top comes first."""
        found: dict[str, set[PurePosixPath]] = defaultdict(set)
        for path in (PurePosixPath(name) for name in self._project.files if name.endswith(".py")):
            for each in (path, *path.parents[:-1]):
                found[each.name].add(each.parent)
        return {
            top: [self._project.root / each for each in sorted(places, key=lambda place: (len(place.parts), place))]
            for top, places in found.items()
        }


def _is_copy(installed: Path, original: Path) -> bool:
    is_a_version = installed.name in sources.VERSION_FILES
    return original.is_file() and (is_a_version or filecmp.cmp(installed, original, shallow=False))
