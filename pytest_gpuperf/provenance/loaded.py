"""Which files this process has loaded code from, and whose they are."""

import functools
import os
import re
import sys
import sysconfig
from pathlib import Path

OWN_FOLDER = Path(__file__).resolve().parent.parent
_PREFIXES = {os.path.realpath(sys.prefix), os.path.realpath(sys.base_prefix)}
_STANDARD = os.path.dirname(os.__file__) + os.sep
OWN_PACKAGES = sysconfig.get_path("purelib") + os.sep
_SETTLED = (OWN_PACKAGES, _STANDARD, f"{OWN_FOLDER}{os.sep}")
_settled = functools.cache(os.path.realpath)
_PACKAGES = re.compile(r"^.*[/\\](site|dist)-packages(?=[/\\]|$)")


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


def real(path: str) -> str:
    """The interpreter's own files and ours are thousands, and stay where they are."""
    return _settled(path) if path.startswith(_SETTLED) else os.path.realpath(path)


@functools.cache
def is_installed(path: str) -> bool:
    """Whether a file belongs to an environment, which may well lie inside the project's folder."""
    return _PACKAGES.search(path) is not None or path.startswith(_STANDARD)


@functools.cache
def is_standard(path: str) -> bool:
    return path.startswith(_STANDARD) and not _PACKAGES.search(path)


@functools.cache
def packages_folder(path: str) -> str | None:
    return match[0] if (match := _PACKAGES.match(path)) else None


def in_project(path: str, root: Path) -> str | None:
    """Return a project file's path relative to ``root``. This plugin's own files never count as the project's."""
    if is_installed(path):
        return None
    found = real(path)
    if not found.startswith(f"{root}{os.sep}") or found.startswith(f"{OWN_FOLDER}{os.sep}") or is_installed(found):
        return None
    if any(found.startswith(prefix + os.sep) and prefix.startswith(f"{root}{os.sep}") for prefix in _PREFIXES):
        return None
    return Path(found).relative_to(root).as_posix()


def import_roots(root: Path) -> list[str]:
    """The folders that the project's top-level modules were found in, by whatever finder."""
    files = (module_file(module) for name, module in list(sys.modules.items()) if "." not in name)
    paths = (Path(file) for file in files if file and in_project(file, root))
    return sorted({str(path.parents[path.stem == "__init__"]) for path in paths})


class Modules:
    """The files of ``sys.modules``, as they arrive. Asking again costs little unless something has been imported."""

    def __init__(self) -> None:
        self._seen: set[str] = set()

    def new_files(self) -> list[str]:
        if len(sys.modules) == len(self._seen):
            return []
        modules = dict(sys.modules)
        fresh, self._seen = modules.keys() - self._seen, set(modules)
        return list(filter(None, (module_file(modules[name]) for name in fresh)))
