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
from collections.abc import Callable, Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from . import loaded, sources
from .folder import Folder, fingerprint
from .git import GitError
from .repo import Repo

ABSENT = "(none)"
MODULE = "module:"
"""Begins the name of what is imported from outside the project, and belongs to no distribution."""
_NOT_THE_TESTS = re.compile(r"pytest(-.*)?|pluggy|iniconfig|execnet|coverage|py-cpuinfo2?|setuptools|pip|wheel")


class _Package(NamedTuple):
    name: str
    version: str
    source: Path | None = None
    """Where its code lies, if that can be edited."""
    build: str = ""
    """A hash of its files, if it was installed from a path or a URL, and so can change under one version."""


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
    def __init__(self, project: Path | None = None, original: Callable[[str], str] = str) -> None:
        """What is installed editable from ``project`` is no dependency, and nor is a copy that has an ``original``."""
        self._original = original
        self._copied: set[str] = set()
        self._project = project
        self._modules = loaded.Modules()
        self._libraries = -1
        self._others = _Index()
        self._loaded: Mapping[str, str] = {}
        self._version = functools.cache(self._look_up)

    def loaded(self, libraries: int = 0) -> Mapping[str, str]:
        """All but torch and Triton, which have places of their own. ``libraries`` counts those that ctypes loaded."""
        files = self._modules.new_files()
        if files or libraries != self._libraries:
            self._libraries = libraries
            owners = set(filter(None, map(self._owner, [*files, *loaded.libraries()])))
            copies = (file for file in files if self._original(file) != file)
            self._copied |= {each.name for each in map(self._owner, copies) if each}
            fresh = (each for each in owners if each.name not in self._loaded and self._is_dependency(each.name))
            self._loaded = dict(
                sorted({**self._loaded, **{each.name: self._described(each) for each in fresh}}.items())
            )
        return self._loaded

    def installed(self, names: Iterable[str]) -> dict[str, str]:
        """Loaded or not, so that the answer does not depend on which tests have run."""
        known = (name for name in names if name in self._loaded or not name.startswith(MODULE))
        return {name: self._loaded.get(name) or self._version(name) for name in known if not self._is_own(name)}

    def of_module(self, name: str) -> tuple[str, str] | None:
        """Found by the module, since vendors ship one under several names."""
        spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else importlib.util.find_spec(name)
        owner = self._owner(spec.origin) if spec and spec.origin else None
        return (owner.name, owner.version) if owner else None

    def _is_dependency(self, name: str) -> bool:
        return not (name in self._apart or self._is_own(name) or _NOT_THE_TESTS.fullmatch(name))

    def _is_own(self, name: str) -> bool:
        return name in self._own or name in self._copied

    def _look_up(self, name: str) -> str:
        package = next(map(_package, metadata.distributions(name=name)), None)
        return self._described(package) if package else ABSENT

    def _described(self, package: _Package) -> str:
        content = _content(package.source, self._project) if package.source else package.build
        return "+".join(filter(None, (package.version, content[:8])))

    @functools.cached_property
    def _apart(self) -> set[str]:
        return {owner[0] for owner in map(self.of_module, ("torch", "triton")) if owner}

    @functools.cached_property
    def _editable(self) -> dict[Path, _Package]:
        """By the folder that holds their code."""
        found: dict[Path, _Package] = {}
        for entry in reversed([os.path.abspath(entry) for entry in sys.path]):
            found |= _own_editable() if entry + os.sep == loaded.OWN_PACKAGES else _editable_in(entry)
        return found

    @functools.cached_property
    def _own(self) -> set[str]:
        root = self._project
        return {each.name for folder, each in self._editable.items() if root and loaded.in_project(f"{folder}/x", root)}

    def _owner(self, file: str) -> _Package | None:
        if file.startswith(loaded.OWN_PACKAGES):
            return _own_owner(file)
        if (owner := self._others.owner(file)) or loaded.is_installed(file):
            return owner
        if self._project and loaded.in_project(file, self._project):  # A worktree may lie in another's folder.
            return None
        owners = filter(None, map(self._editable.get, Path(loaded.real(file)).parents))
        return next(owners, None) or (_stray(file) if self._project else None)


def _stray(file: str) -> _Package | None:
    """A module that was found on the import path. One that a compiler has generated elsewhere is nobody's."""
    root = _import_root(file)
    if root is None or not file.endswith(sources.CODE_SUFFIXES) or file.startswith(f"{loaded.OWN_FOLDER}{os.sep}"):
        return None
    top = Path(file).relative_to(root).parts[0]
    name = top.partition(".")[0]
    return _Package(MODULE + name, "", Path(root, top).resolve()) if name in sys.modules else None


def _content(source: Path, project: Path | None) -> str:
    """All of it, loaded or not. Of what git does not track only code counts, since the rest may be output."""
    if not source.is_dir():
        return sources.digest({"": fingerprint(source)})
    ours = f"{project}{os.sep}" if project and project.is_relative_to(source) else ()

    def blobs(tree: Folder) -> dict[str, str]:
        names = (name for name in tree.files if name in tree.tracked or name.endswith(sources.CODE_SUFFIXES))
        paths = {name: os.path.join(tree.root, name) for name in names if not name.endswith(sources.PROSE_SUFFIXES)}
        inside = (name for name, path in paths.items() if path.startswith(f"{source}{os.sep}"))
        return tree.blobs(name for name in inside if not paths[name].startswith(ours))

    with contextlib.suppress(GitError):
        if found := blobs(Repo(source)):
            return sources.digest(found)
    return sources.digest(blobs(Folder(source)))


def _package(distribution: metadata.Distribution) -> _Package | None:
    facts = distribution.metadata
    if not (facts and facts["Name"]):
        return None
    return _Package(normalised(facts["Name"]), str(facts["Version"]), _source(distribution), _build(distribution))


def _source(distribution: metadata.Distribution) -> Path | None:
    """``setup.py develop`` says nothing of its source, but leaves its metadata there."""
    place = Path(str(distribution.locate_file(""))).resolve()
    if not loaded.is_installed(str(place)) and distribution.read_text("SOURCES.txt"):
        return place
    return source_folder(distribution, if_editable=True)


def _build(distribution: metadata.Distribution) -> str:
    if not distribution.read_text("direct_url.json") or "conda" in (distribution.read_text("INSTALLER") or ""):
        return ""
    rows = (row.partition(",") for row in (distribution.read_text("RECORD") or "").splitlines())
    return sources.digest({path: rest for path, _, rest in rows if not re.search(r"^\.\.|\.dist-info/|\.pyc$", path)})


def _editable_in(entry: str) -> dict[Path, _Package]:
    packages = map(_package, filter(_source, metadata.distributions(path=[entry])))
    return {each.source: each for each in packages if each and each.source}


def _import_root(file: str) -> str | None:
    roots = (os.path.abspath(entry) for entry in sys.path if entry and file.startswith(os.path.join(entry, "")))
    return loaded.packages_folder(file) or max(roots, key=len, default=None)


class _Index:
    def __init__(self) -> None:
        self._claims = functools.cache(self._read_claims)
        self._owners: dict[str, _Package | None] = {}

    def owner(self, file: str) -> _Package | None:
        if loaded.is_standard(file) or (root := _import_root(file)) is None:
            return None
        parts = file[len(root) + 1 :].split(os.sep)
        claims = self._claims(root).get(parts[0].partition(".")[0], [])
        is_shared = len(claims) > 1  # A namespace package, such as nvidia.
        key = file if is_shared else os.path.join(root, parts[0])
        if key not in self._owners:
            owners = [each for each, record in claims if not is_shared or f"\n{'/'.join(parts)}," in record]
            self._owners[key] = _package(owners[0]) if owners else None
        return self._owners[key]

    def _read_claims(self, root: str) -> dict[str, list[tuple[metadata.Distribution, str]]]:
        """Each with its list of files, by top-level module. ``packages_distributions`` takes far longer."""
        claims = defaultdict(list)
        for distribution in metadata.distributions(path=[root]):
            record = "\n" + (distribution.read_text("RECORD") or "")
            named = (distribution.read_text("top_level.txt") or "").split() if loaded.is_installed(root) else []
            for top in {*re.findall(r"\n([^/.,\n]+)", record), *named}:
                claims[top].append((distribution, record))
        return claims


_own_owner = functools.cache(_Index().owner)
"""What this interpreter has loaded from its own environment stays as it is, so one index serves the process."""
_own_editable = functools.cache(lambda: _editable_in(loaded.OWN_PACKAGES))
