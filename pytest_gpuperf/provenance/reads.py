"""Watching which files Python opens and runs. Those of native code and child processes are not seen."""

import contextlib
import os
import re
import sys
from collections import defaultdict
from collections.abc import Callable
from types import FrameType
from typing import Any

from . import loaded

_RUNNER = re.compile(
    r"(_pytest|pluggy|xdist|execnet|coverage|pytest_benchmark|pytest_gpuperf)\b"
    r"(?!\.(timing\.subject|session\.benchmark_fixture))"
)
"""What these open is no test's, unless they are calling its function."""
_watching: list["Reads"] = []
_hooked = False


class Reads:
    """Everything since it was made, since one test can use what another has read and cached."""

    def __init__(self) -> None:
        global _hooked
        self.node = ""
        """The id of what pytest is collecting or running."""
        self.opened: dict[str, set[str]] = defaultdict(set)
        """The nodes that have read each file."""
        self.made: set[str] = set()
        """Written before any read."""
        self.cached: set[str] = set()
        """Those of them that were not written by a library, as a download is."""
        self.libraries = 0
        """How many were loaded other than by an import."""
        if not _hooked:  # An audit hook can never be removed.
            _hooked = True
            sys.addaudithook(_audit)
        _watching.append(self)

    def close(self) -> None:
        _watching.remove(self)

    def _read(self, target: object) -> None:
        if (path := _outside_environment(target)) and path not in self.made and os.path.isfile(path):
            self.opened[path].add(self.node)

    def _write(self, target: object) -> None:
        if (path := _outside_environment(target)) and path not in self.opened:
            self.made.add(path)
            if not loaded.is_installed(_caller().f_code.co_filename):
                self.cached.add(path)

    def _open(self, target: object, mode: object = None, flags: int = os.O_RDWR) -> None:
        if _outside_environment(target) and not _RUNNER.match(str(_caller().f_globals.get("__name__"))):
            if not flags & (os.O_WRONLY | os.O_TRUNC):
                self._read(target)
            if flags & (os.O_WRONLY | os.O_RDWR):
                self._write(target)

    def _load(self, target: object) -> None:
        self.libraries += 1
        self._read(target)


_EVENTS: dict[str, Callable[..., None]] = {
    "open": Reads._open,
    "sqlite3.connect": Reads._open,
    "os.rename": lambda reads, _, target, *__: reads._open(target, flags=os.O_WRONLY),
    "exec": lambda reads, code: reads._read(getattr(code, "co_filename", None)),
    "import": lambda reads, _, file, *__: reads._read(file),  # Only a compiled module comes with its file.
    "ctypes.dlopen": Reads._load,
}


def _audit(event: str, args: tuple[Any, ...]) -> None:
    if event in _EVENTS and _watching:  # Timed code raises other events, such as for id(), so this test comes first.
        with contextlib.suppress(OSError, ValueError):  # The operation itself reports a bad path.
            _EVENTS[event](_watching[-1], *args)


def _outside_environment(target: object) -> str | None:
    if not isinstance(target, (str, bytes, os.PathLike)):
        return None
    path = os.path.abspath(os.fsdecode(target))
    return None if loaded.is_installed(path) or "__pycache__" in path else path


def _caller() -> FrameType:
    """The nearest frame outside the standard library, or else the outermost."""
    frame = sys._getframe()
    while frame.f_back:
        file = frame.f_code.co_filename
        if frame.f_globals is not globals() and not (file.startswith("<frozen") or loaded.is_standard(file)):
            break
        frame = frame.f_back
    return frame
