"""Hashing the project files that a test had loaded, so that the commit holding exactly that code can be found later.

The hash covers git object ids, so it can be checked against any commit without checking that commit out.
"""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import PurePosixPath

from ..records import Sources
from .git import Repo

NATIVE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hpp", ".hip", ".ptx", ".pyx", ".rs", ".metal")
NATIVE = "<native>"
"""Stands for every C, C++ and CUDA source, since nothing shows which of them a binary was built from."""
MAX_LISTED = 8
"""A package with more loaded files than this is listed as ``folder/``, meaning every ``.py`` file under it."""


def snapshot(repo: Repo, loaded: Iterable[str]) -> Sources:
    """Describe the loaded files as they are now. Ignored files are left out, because no commit can hold them."""
    names = {name for path in loaded if (name := owner(repo, path))}
    if any(map(_is_native, repo.files)):
        names.add(NATIVE)
    packages = defaultdict(list)
    for name in names:
        if name.endswith(".py") and (package := _package(repo, name)):
            packages[package].append(name)
    for package, members in packages.items():
        if len(members) > MAX_LISTED:
            names = names.difference(members) | {package}
    files = tuple(sorted(names))
    return Sources(_digest(repo.blobs(_expand(files, repo.files))), files)


def matches(repo: Repo, commit: str, sources: Sources) -> bool:
    tree = repo.tree(commit)
    return _digest({path: tree[path] for path in _expand(sources.files, tree) if path in tree}) == sources.hash


def owner(repo: Repo, path: str) -> str | None:
    """The file itself or the submodule that it lies in, or None if git ignores it."""
    return next((name for name in (path, *map(str, PurePosixPath(path).parents)) if name in repo.files), None)


def _package(repo: Repo, path: str) -> str | None:
    folders = [f"{parent}/" for parent in PurePosixPath(path).parents if f"{parent}/__init__.py" in repo.files]
    return folders[-1] if folders else None


def _expand(files: Collection[str], known: Collection[str]) -> list[str]:
    folders = tuple(name for name in files if name.endswith("/"))
    inside = {path for path in known if path.startswith(folders) and path.endswith(".py")} if folders else set()
    inside.update(filter(_is_native, known) if NATIVE in files else ())
    return sorted(inside.union(files).difference(folders, [NATIVE]))


def _is_native(path: str) -> bool:
    return path.endswith(NATIVE_SUFFIXES) and not path.startswith("build/")


def _digest(blobs: Mapping[str, str]) -> str:
    text = "".join(f"{path}\0{blob}\n" for path, blob in sorted(blobs.items()))
    return hashlib.sha256(text.encode("utf-8", "surrogateescape")).hexdigest()[:16]
