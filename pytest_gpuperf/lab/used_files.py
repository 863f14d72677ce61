"""Seeing which files a helper has used. An audit hook sees what Python opens, and not what native code does."""

import os
import sys
from typing import Any

from ..provenance import loaded
from ..provenance.sources import CODE_SUFFIXES

_EVENTS = {"open", "exec", "sqlite3.connect", "ctypes.dlopen"}


class UsedFiles:
    """For the life of the process."""

    def __init__(self) -> None:
        self._opened: set[str] = set()
        self._replaced: set[str] = set()
        """What it reads from these is its own."""
        self._modules = loaded.Modules()
        self._reported: set[str] = set()
        sys.addaudithook(self._audit)

    def new(self) -> list[str]:
        """Those that it has loaded code from, or has read outside an environment, since it was last asked."""
        fresh = {*self._opened, *self._modules.new_files(), *loaded.libraries()} - self._reported
        self._reported |= fresh
        return [path for path in fresh if not loaded.is_standard(path) and os.path.isfile(path)]

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event not in _EVENTS:  # Timed code raises other events, such as for id(), so this test comes first.
            return
        target = getattr(args[0], "co_filename", None) if event == "exec" else args[0]
        if isinstance(target, (str, bytes, os.PathLike)):
            path = os.path.abspath(os.fsdecode(target))
            flags = args[2] if event == "open" else 0
            if flags & os.O_TRUNC and not path.endswith(CODE_SUFFIXES):  # Code is checked whoever wrote it.
                self._replaced.add(path)
            if flags & (os.O_WRONLY | os.O_TRUNC):
                return
            if not (loaded.is_installed(path) or path.endswith(".pyc") or path in self._replaced):
                self._opened.add(path)
