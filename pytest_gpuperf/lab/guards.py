"""Checking that a race was real. If both sides ran the same project code, it would excuse every regression."""

import contextlib
import filecmp
import functools
import itertools
import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from importlib import metadata
from pathlib import Path, PurePosixPath

from ..errors import NoRace
from ..provenance import loaded, sources
from ..provenance.copies import Copies
from ..provenance.distributions import source_folder
from ..provenance.folder import Folder
from ..store.project import read_toml

_SYSTEM = ("/usr", "/lib", "/lib64", "/opt", "/nix", "/run", "/etc", "/sys", "/dev", "/proc")
_ADVICE = "a race needs `pip install -e`, or a wheel of these very files with nothing compiled"
_NOT_PACKAGED = ("tests", "test", "docs", "examples", "scripts", "tools", "benchmarks")


class Guards:
    def __init__(self, repo: Folder, import_paths: Sequence[str], copies: Copies) -> None:
        self._copies = copies
        self._repo = repo
        outside = (os.path.realpath(path) for path in import_paths if os.path.isabs(path))
        self._roots = sorted({path for path in outside if not self._live(f"{path}/x")}, key=len, reverse=True)
        self._cleared: set[str] = set()

    def _live(self, path: str) -> str | None:
        return loaded.in_project(path, self._repo.root)

    def check_test_run(self) -> None:
        """Helpers' files are checked too, but this spares starting them. They import a true copy's original."""
        self.check_installed(map(self._copies.original, loaded.module_files()))

    def check_installed(self, files: Iterable[str]) -> None:
        """Refuse files that are an installed copy of the project's own code."""
        packages = defaultdict(set)
        fresh = set(itertools.filterfalse(loaded.is_standard, files)) - self._cleared
        for path in map(loaded.real, fresh):
            if name := self._installed_as(path):
                if path in self._installed_from_here:
                    raise NoRace(f"{name} is an installed copy, which both sides would load; {_ADVICE}")
                packages[name.partition("/")[0]].add(name)
        for top, names in packages.items():
            # Most of it must be there: a folder of tests may well be called `torch`.
            if 2 * len(names & self._importable) > len(names):
                raise NoRace(f"{top} is loaded from an installed copy, which both sides would share; {_ADVICE}")
        self._cleared |= fresh

    def _installed_as(self, path: str) -> str | None:
        """The path by which code from outside the project is imported."""
        if not path.endswith(sources.CODE_SUFFIXES) or self._live(path) or _is_under(path, [loaded.OWN_FOLDER]):
            return None
        roots = (root for root in self._roots if _is_under(path, [root]))
        root = loaded.packages_folder(path) or next(roots, None)
        return root and path[len(root) + 1 :].replace(os.sep, "/")

    def check_sides(self, old: Collection[str], new: Collection[str], export: Path, scratch: Path) -> set[str]:
        """Check the files that each side has read so far, and return the ignored data that they share."""
        # A build may have installed the old commit into an environment of its own.
        self.check_installed(path for path in old if not _is_under(path, [export]))
        old, new = ({path for path in files if not loaded.is_installed(path)} for files in (old, new))
        data = set()
        for path in sorted(old):
            name = self._live(path)
            is_code = path.endswith(sources.CODE_SUFFIXES)
            if name and not is_code and not self._repo.owner(name):
                data.add(name)
            elif name and not ((export / name).is_file() and filecmp.cmp(path, export / name, shallow=False)):
                raise NoRace(f"the old commit loaded {name} from the live tree; use a relative path or an import")
            elif not name and is_code and path in new and not _is_under(path, [scratch, *self._dependencies]):
                advice = "name its variable in race_caches, or keep it under $TMPDIR or the project"
                raise NoRace(f"both sides loaded {path}, from a shared cache; {advice}")
        for name in sorted(filter(None, map(self._live, new))):
            ignored = not self._repo.owner(name) and PurePosixPath(name).name not in sources.VERSION_FILES
            if ignored and name.endswith(sources.CODE_SUFFIXES) and not self._has_own(name, old, export):
                advice = "commit it, or set build_command"
                raise NoRace(f"git ignores {name}, so the old commit has no version of it; {advice}")
        return {name for name in data if not name.startswith(".git/")}

    def _has_own(self, name: str, old: Collection[str], export: Path) -> bool:
        """Whether the old side built its own. Files in a cache folder may be named by their contents."""
        wanted = PurePosixPath(name)
        own = (PurePosixPath(inner) for path in old if (inner := loaded.in_project(path, export)))
        return any(
            path == wanted
            or (path.parts[0] == wanted.parts[0] and path.suffix == wanted.suffix and str(path) not in self._repo.files)
            for path in own
        )

    @functools.cached_property
    def _importable(self) -> set[str]:
        """The project's modules, by the path that each would have once installed."""
        files = self._repo.files
        names = set()
        for path in map(PurePosixPath, (file for file in files if file.endswith(".py"))):
            package = [parent for parent in path.parents if f"{parent}/__init__.py" in files]
            if package:
                names.add(str(path.relative_to(package[-1].parent)))
            elif path.parts[0] not in _NOT_PACKAGED:
                names.update((str(path), str(PurePosixPath(*path.parts[1:]))))
        return names

    @functools.cached_property
    def _distributions(self) -> list[tuple[metadata.Distribution, Path | None]]:
        return [(each, source_folder(each)) for each in metadata.distributions(path=self._roots)]

    @functools.cached_property
    def _installed_from_here(self) -> set[str]:
        """Files that pip installed from this project. It finds compiled modules, which have no twin in the tree."""
        named = set()
        with contextlib.suppress(OSError, ValueError, LookupError):
            name = read_toml(self._repo.root / "pyproject.toml")["project"]["name"]
            named = {str(d.locate_file("")) + d.name for d in metadata.distributions(name=name, path=self._roots)}
        return {
            os.path.realpath(str(file.locate()))
            for distribution, source in self._distributions
            if (source and source.is_dir() and source.is_relative_to(self._repo.root))
            or (named and str(distribution.locate_file("")) + distribution.name in named)
            for file in distribution.files or ()
            if "editable" not in str(file)
        }

    @functools.cached_property
    def _dependencies(self) -> list[str]:
        """Places where both sides rightly load the same files."""
        variables = (os.environ.get(name, "") for name in ("LD_LIBRARY_PATH", "CUDA_HOME", "ROCM_PATH"))
        libraries = [part for value in variables for part in value.split(os.pathsep) if part]
        editable = [source for _, source in self._distributions if source]
        places = [*_SYSTEM, *self._roots, *libraries, *editable, sys.prefix, sys.base_prefix, loaded.OWN_FOLDER]
        return [os.path.realpath(str(place)) for place in places]


def _is_under(path: str, folders: Iterable[str | Path]) -> bool:
    return any(path.startswith(f"{folder}{os.sep}") for folder in folders)
