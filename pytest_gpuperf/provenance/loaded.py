"""Which files this process has loaded code from, and whose they are."""

import os
import sys
import types
from collections.abc import Iterable, Iterator
from pathlib import Path

OWN_FOLDER = Path(__file__).resolve().parent.parent
_PREFIXES = {os.path.realpath(sys.prefix), os.path.realpath(sys.base_prefix)}


def module_file(module: object) -> str | None:
    # Not getattr: lazy modules import or warn when asked for anything.
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return None
    return file if isinstance(file, str) and os.path.isabs(file) else None


def module_files() -> set[str]:
    return set(filter(None, map(module_file, list(sys.modules.values()))))


def libraries() -> set[str]:
    """The shared libraries that this process has mapped, where the system shows them."""
    try:
        maps = Path("/proc/self/maps").read_text(errors="surrogateescape")
    except OSError:
        return set()
    return {line[line.index("/") :] for line in maps.splitlines() if " r-xp " in line and "/" in line}


def is_installed(path: str) -> bool:
    """Whether a file belongs to an environment, which may well lie inside the project's folder."""
    return any(f"{os.sep}{name}{os.sep}" in path for name in ("site-packages", "dist-packages")) or path.startswith(
        os.path.dirname(os.__file__) + os.sep
    )


def in_project(path: str, root: Path) -> str | None:
    """Return a project file's path relative to ``root``. This plugin's own files never count as the project's."""
    if is_installed(path):
        return None
    real = os.path.realpath(path)
    if not real.startswith(f"{root}{os.sep}") or real.startswith(f"{OWN_FOLDER}{os.sep}") or is_installed(real):
        return None
    if any(real.startswith(prefix + os.sep) and prefix.startswith(f"{root}{os.sep}") for prefix in _PREFIXES):
        return None
    return Path(real).relative_to(root).as_posix()


def referred_files(values: Iterable[object]) -> Iterator[str]:
    """The files that define these modules and functions, which need not be in ``sys.modules``."""
    for value in values:
        if type(value) is types.FunctionType:
            yield value.__code__.co_filename
        elif type(value) is types.ModuleType and (file := module_file(value)):
            yield file


class ProjectFiles:
    """The project's files among ``sys.modules``. Asking again costs little unless something has been imported."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._seen: set[str] = set()
        self._files: frozenset[str] = frozenset()

    def current(self) -> frozenset[str]:
        if len(sys.modules) != len(self._seen):
            modules = dict(sys.modules)
            self._files |= self.relative(filter(None, (module_file(modules[n]) for n in modules.keys() - self._seen)))
            self._seen = set(modules)
        return self._files

    def relative(self, paths: Iterable[str]) -> frozenset[str]:
        return frozenset(name for path in set(paths) if (name := in_project(path, self._root)))
