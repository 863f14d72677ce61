"""Keeping the old side out of the live tree, and seeing which files a helper has used.

An audit hook sees what Python does. Native code, and programs that are not Python, are neither seen nor stopped.
"""

import errno
import importlib.machinery
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

from ..provenance import loaded
from . import data
from .process import LOAD_PLUGIN
from .redirect import Redirect

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_EVENTS = {"open", "exec", "sqlite3.connect", "ctypes.dlopen", "os.truncate", "os.rename", "os.remove", "shutil.rmtree"}


class Sandbox:
    """For the life of the process. The new side has the hook too, which would otherwise slow one side of a race."""

    def __init__(self, live: Path, root: Path) -> None:
        self._live = live
        self._root = root
        self._opened: set[str] = set()
        self._modules = loaded.Modules()
        self._reported: set[str] = set()
        if root != live:
            Redirect(live, root).install()
        sys.addaudithook(self._audit)

    def new_files(self) -> list[str]:
        """Those that it has loaded code from, or has read outside an environment, since it was last asked."""
        fresh = {*self._opened, *self._modules.new_files(), *loaded.libraries()} - self._reported
        self._reported |= fresh
        return [path for path in fresh if not loaded.is_standard(path) and os.path.isfile(path)]

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _EVENTS:  # Timed code raises other events, such as for id(), so this test comes first.
            return
        match event:
            case "exec":
                self._read(getattr(args[0], "co_filename", None))
            case "ctypes.dlopen":
                self._read(args[0])
            case "open":
                if args[2] & _WRITING:
                    self._change(args[0], follows_links=True)
                if not args[2] & (os.O_WRONLY | os.O_TRUNC):
                    self._read(args[0])
            case "sqlite3.connect":
                self._read(args[0])
                # It may only read, so a database that is named outright is left to it.
                if os.path.islink(_path(args[0]) or ""):
                    self._change(args[0], follows_links=True)
            case "os.rename":
                self._change(args[0], follows_links=False)
                self._change(args[1], follows_links=False)
            case _:
                self._change(args[0], follows_links=event == "os.truncate")

    def _read(self, target: object) -> None:
        if path := _path(target):
            self._opened.add(path)

    def _change(self, target: object, *, follows_links: bool) -> None:
        """A link to a live file becomes a copy, and a path straight to the live file is refused."""
        path = _path(target)
        if path is None or self._root == self._live:
            return
        in_export = Path(path).parent.resolve().is_relative_to(self._root)
        if in_export and not follows_links:
            return
        name = loaded.in_project(path, self._live)
        if name is None or not os.path.lexists(self._root / name):
            return
        if follows_links and os.path.isdir(path):  # For a temporary file in it.
            return
        if in_export and (self._root / name).is_symlink():
            data.copy(self._live / name, self._root / name)
        if not follows_links or loaded.in_project(path, self._live) == name:
            raise PermissionError(errno.EACCES, "an old commit may not change the live tree; use a relative path", path)


def _path(target: object) -> str | None:
    """None for a file descriptor, and for what belongs to the environment."""
    if not isinstance(target, (str, bytes, os.PathLike)):
        return None
    path = os.path.abspath(os.fsdecode(target))
    return None if loaded.is_installed(path) or path.endswith(".pyc") else path


def for_children(live: Path, export: Path, folder: Path, python_path: str | None) -> str:
    """The ``PYTHONPATH`` that puts each Python process in a sandbox, so that it imports the project from the export."""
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
    Sandbox(Path(live), Path(export))
