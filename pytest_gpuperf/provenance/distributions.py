"""Which installed distributions this process has loaded, and their versions."""

import functools
import importlib.util
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping
from importlib import metadata
from typing import NamedTuple

from . import loaded

ABSENT = "(none)"
_NOT_THE_TESTS = re.compile(r"pytest(-.*)?|pluggy|iniconfig|execnet|coverage|py-cpuinfo2?|fastjsonschema|setuptools")


class _Installed(NamedTuple):
    distribution: metadata.Distribution
    record: str


def normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class Distributions:
    def __init__(self) -> None:
        self._modules, self._libraries = loaded.Modules(), -1
        self._others = _Index()
        self._loaded: Mapping[str, str] = {}
        self._asked: dict[str, str] = {}

    def loaded(self, libraries: int = 0) -> Mapping[str, str]:
        """All but torch and Triton, which have places of their own. ``libraries`` counts those loaded by ctypes."""
        if (files := self._modules.new_files()) or libraries != self._libraries:
            self._libraries = libraries
            found = dict(filter(None, map(self._owner, [*files, *loaded.libraries()])))
            fresh = {name: found[name] for name in found.keys() - self._apart if not _NOT_THE_TESTS.fullmatch(name)}
            self._loaded = dict(sorted({**self._loaded, **fresh}.items()))
        return self._loaded

    def installed(self, names: Iterable[str]) -> dict[str, str]:
        """Loaded or not, so that the answer does not depend on which tests have run."""
        for name in (names := list(names)):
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

    def _owner(self, file: str) -> tuple[str, str] | None:
        return _own_owner(file) if file.startswith(loaded.OWN_PACKAGES) else self._others.owner(file)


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
            facts = owners[0].distribution.metadata if owners else None
            self._owners[key] = (normalised(facts["Name"]), str(facts["Version"])) if facts and facts["Name"] else None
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
