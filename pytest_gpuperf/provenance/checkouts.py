"""Noticing that the project is loaded from another checkout, as when a worktree shares an editable install."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .loaded import OWN_FOLDER
from .repo import Repo


class Twin(NamedTuple):
    root: Path
    name: str


def twin(repo: Repo, modules: Iterable[str]) -> Twin | None:
    """A checkout whose loaded modules mostly lie at the same paths as files of this one."""
    names = defaultdict(list)
    for path in (Path(module).resolve() for module in modules):
        if path.name == "conftest.py" or path.is_relative_to(OWN_FOLDER):
            continue
        root = next((folder for folder in path.parents if (folder / ".git").exists()), None)
        if root and root != repo.root:
            names[root].append(path.relative_to(root).as_posix())
    for root, found in names.items():
        sources = [name for name in found if name.endswith(".py")]
        shared = repo.files.intersection(sources)
        if 2 * len(shared) > len(sources):
            return Twin(root, min(shared, key=lambda name: (name.endswith("__init__.py"), name)))
    return None
