"""In the old side's process: sending imports that lead into the live tree to the export instead."""

import importlib.machinery
import importlib.util
import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from ..provenance import loaded
from .process import LOAD_PLUGIN


def moved(path: str, live: Path, export: Path) -> str:
    """The same place in the export, if ``path`` is in the live tree and not in an environment there."""
    if not os.path.isabs(path):
        return path
    if os.path.realpath(path) == str(live):
        return str(export)
    name = loaded.in_project(path, live)
    return path if name is None else str(export / name)


def moved_value(value: Any, live: Path, export: Path) -> Any:
    """A variable or an option that may hold paths. One that the old commit lacks stays, for the guards to judge."""
    if type(value) in (list, tuple):
        return type(value)(moved_value(each, live, export) for each in value)
    if isinstance(value, Path):
        return Path(moved_value(str(value), live, export))
    if not isinstance(value, str) or live == export or os.sep not in value:
        return value
    return os.pathsep.join(_moved_if_there(part, live, export) for part in value.split(os.pathsep))


def _moved_if_there(path: str, live: Path, export: Path) -> str:
    there = moved(path, live, export)
    if there == path or not os.path.lexists(there):
        return path
    return there + os.sep if path.endswith(os.sep) else there


class Redirect:
    """Editable installs bring finders of their own, which know the live tree by its absolute path."""

    def __init__(self, live: Path, export: Path) -> None:
        self._live = live
        self._export = export

    def install(self) -> None:
        sys.path[:] = [self._moved(entry) for entry in sys.path]
        sys.path_importer_cache.clear()
        for name, module in list(sys.modules.items()):
            # Namespace packages that a .pth file has set up already.
            fileless = name != "__main__" and loaded.module_file(module) is None
            if fileless and isinstance(places := getattr(module, "__dict__", {}).get("__path__"), list):
                places[:] = map(self._moved, places)
        sys.meta_path.insert(0, self)

    def _moved(self, path: str) -> str:
        return moved(path, self._live, self._export)

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        finders = (finder for finder in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        if spec is None:
            return None
        places = spec.submodule_search_locations
        if spec.origin and spec.has_location and (origin := self._moved(spec.origin)) != spec.origin:
            if not os.path.exists(origin):
                missing = os.path.relpath(origin, self._export)
                advice = "if it is compiled or generated, set build_command"
                raise ModuleNotFoundError(f"{missing} is not in that commit; {advice}", name=name)
            places = None if places is None else [self._moved(place) for place in places]
            return importlib.util.spec_from_file_location(name, origin, submodule_search_locations=places)
        if places and any(self._moved(place) != place for place in places):
            spec.submodule_search_locations = [self._moved(place) for place in places]
        return spec


def for_children(live: Path, export: Path, folder: Path, python_path: str | None) -> str:
    """The ``PYTHONPATH`` that has each Python process import the project from the export."""
    site = folder / "site"
    site.mkdir()
    call = f"import {__name__} as m; m.enter_child({str(live)!a}, {str(export)!a}, {str(site)!a})"
    (site / "sitecustomize.py").write_text(LOAD_PLUGIN + call, encoding="utf-8")
    return os.pathsep.join(filter(None, (str(site), python_path)))


def enter_child(live: str, export: str, site: str) -> None:
    """Runs as a child starts, and runs any ``sitecustomize`` that it would have had."""
    sys.path[:] = [entry for entry in sys.path if entry != site]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize")
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))
    Redirect(Path(live), Path(export)).install()
