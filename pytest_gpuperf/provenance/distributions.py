"""Which installed distributions this process has loaded, and their versions."""

import contextlib
import functools
import importlib.util
import json
import os
import re
import sys
import urllib.parse
import urllib.request
from collections import defaultdict
from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from . import loaded

ABSENT = "(none)"
_NOT_THE_TESTS = re.compile(r"pytest(-.*)?|pluggy|iniconfig|execnet|coverage|py-cpuinfo2?|setuptools|pip|wheel")


class _Installed(NamedTuple):
    distribution: metadata.Distribution
    record: str


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def source_folder(distribution: metadata.Distribution, *, if_editable: bool = False) -> Path | None:
    """Where pip installed it from, if that was on this machine."""
    with contextlib.suppress(ValueError, AttributeError):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        url = urllib.parse.urlparse(origin.get("url", ""))
        if url.scheme == "file" and (not if_editable or origin.get("dir_info", {}).get("editable")):
            return Path(urllib.request.url2pathname(url.path)).resolve()
    return None


class Distributions:
    def __init__(self, project: Path | None = None) -> None:
        """What is installed editable from ``project`` is no dependency: its files are known, whatever its version."""
        self._project = project
        self._modules, self._libraries = loaded.Modules(), -1
        self._others = _Index()
        self._loaded: Mapping[str, str] = {}
        self._asked: dict[str, str] = {}

    def loaded(self, libraries: int = 0) -> Mapping[str, str]:
        """All but torch and Triton, which have places of their own. ``libraries`` counts those that ctypes loaded."""
        files = self._modules.new_files()
        if files or libraries != self._libraries:
            self._libraries = libraries
            self._take(map(self._owner, [*files, *loaded.libraries()]))
        return self._loaded

    def _take(self, owners: Iterable[tuple[str, str] | None]) -> None:
        found = dict(filter(None, owners))
        names = (name for name in found.keys() - self._apart - self._own if not _NOT_THE_TESTS.fullmatch(name))
        self._loaded = dict(sorted({**self._loaded, **{name: found[name] for name in names}}.items()))

    def installed(self, names: Iterable[str]) -> dict[str, str]:
        """Loaded or not, so that the answer does not depend on which tests have run."""
        for name in (names := [name for name in names if name not in self._own]):
            if name not in self._asked and name not in self._loaded:
                self._asked[name] = next((str(each.version) for each in metadata.distributions(name=name)), ABSENT)
        return {name: self._loaded.get(name) or self._asked[name] for name in names}

    def of_module(self, name: str) -> tuple[str, str] | None:
        """Found by the module, since vendors ship one under several names."""
        spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else importlib.util.find_spec(name)
        return self._owner(spec.origin) if spec and spec.origin else None

    @functools.cached_property
    def _apart(self) -> set[str]:
        return {owner[0] for owner in map(self.of_module, ("torch", "triton")) if owner}

    @functools.cached_property
    def _editable(self) -> dict[Path, tuple[str, str]]:
        """By the folder that holds their code."""
        found: dict[Path, tuple[str, str]] = {}
        for entry in reversed([os.path.abspath(entry) for entry in sys.path]):
            found |= _own_editable() if entry + os.sep == loaded.OWN_PACKAGES else _editable_in(entry)
        return found

    @functools.cached_property
    def _own(self) -> set[str]:
        root = self._project
        return {name for folder, (name, _) in self._editable.items() if root and loaded.in_project(f"{folder}/x", root)}

    def _owner(self, file: str) -> tuple[str, str] | None:
        if file.startswith(loaded.OWN_PACKAGES):
            return _own_owner(file)
        if (owner := self._others.owner(file)) or loaded.is_installed(file):
            return owner
        if self._project and loaded.in_project(file, self._project):  # A worktree may lie in another's folder.
            return None
        return next(filter(None, map(self._editable.get, Path(loaded.real(file)).parents)), None)


def _editable_in(entry: str) -> dict[Path, tuple[str, str]]:
    """``setup.py develop`` says nothing of its source, but leaves its metadata there."""
    found = {}
    for distribution in metadata.distributions(path=[entry]):
        is_in_place = not loaded.is_installed(entry) and distribution.read_text("SOURCES.txt")
        folder = Path(entry).resolve() if is_in_place else source_folder(distribution, if_editable=True)
        if folder and (facts := _facts(distribution)):
            found[folder] = facts
    return found


def _facts(distribution: metadata.Distribution) -> tuple[str, str] | None:
    facts = distribution.metadata
    return (normalised(facts["Name"]), str(facts["Version"])) if facts and facts["Name"] else None


class _Index:
    def __init__(self) -> None:
        self._folders: dict[str, dict[str, list[_Installed]]] = {}
        self._owners: dict[str, tuple[str, str] | None] = {}

    def owner(self, file: str) -> tuple[str, str] | None:
        if loaded.is_standard(file):
            return None
        roots = (os.path.abspath(entry) for entry in sys.path if entry and file.startswith(os.path.join(entry, "")))
        root = loaded.packages_folder(file) or max(roots, key=len, default=None)
        if root is None:
            return None
        parts = file[len(root) + 1 :].split(os.sep)
        claims = self._claims(root).get(parts[0].partition(".")[0], [])
        # Several share a namespace package, such as nvidia.
        if (key := os.sep.join([root, *parts[: None if len(claims) > 1 else 1]])) not in self._owners:
            owners = [each for each in claims if len(claims) == 1 or f"\n{'/'.join(parts)}," in each.record]
            self._owners[key] = _facts(owners[0].distribution) if owners else None
        return self._owners[key]

    def _claims(self, root: str) -> dict[str, list[_Installed]]:
        """By top-level module. ``packages_distributions`` takes far longer, and cannot split a namespace."""
        if root not in self._folders:
            self._folders[root] = defaultdict(list)
            for distribution in metadata.distributions(path=[root]):
                record = "\n" + (distribution.read_text("RECORD") or "")
                named = (distribution.read_text("top_level.txt") or "").split() if loaded.is_installed(root) else []
                for top in {*re.findall(r"\n([^/.,\n]+)", record), *named}:
                    self._folders[root][top].append(_Installed(distribution, record))
        return self._folders[root]


_own_owner = functools.cache(_Index().owner)
"""What this interpreter has loaded from its own environment stays as it is, so one index serves the process."""
_own_editable = functools.cache(lambda: _editable_in(loaded.OWN_PACKAGES))
