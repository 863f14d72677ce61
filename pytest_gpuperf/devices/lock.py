"""Taking turns on a device, across xdist workers and separate pytest runs.

A measurement holds ``turn``, so no other starts and no test begins. It then waits for the tests that are under way,
which share ``running``: their fixtures disturb a timing as much as a benchmark would. Such a test may itself be waiting
for this one, at a lock of its own or a rendezvous, so that wait ends once they are idle. The system frees the locks of
a process that dies.
"""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from .. import clock
from ..notes import note
from ..records import Note
from . import host

if sys.platform != "win32":
    import fcntl

HELD = "_PYTEST_GPUPERF_LOCK"
"""Tells a pytest run that a test has started not to wait for that very test."""
QUIET_S = 5.0
IDLE_S = 1.0
PATIENCE_S = 600.0
IDLE_SHARE = 0.05
BESIDE = note("shared-device", f"measured beside another test, which was still busy after {PATIENCE_S:.0f} s")


class DeviceLock:
    def __init__(self, device_id: str, waiting: Callable[[], None] | None) -> None:
        self._waiting = waiting
        self._in_test = False
        self._folder: Path | None = None
        with contextlib.suppress(OSError):
            folder = _folder_of(device_id)
            if os.environ.get(HELD) != str(folder):
                flags = os.O_RDWR | os.O_CREAT
                self._turn, self._running = (os.open(folder / name, flags, 0o600) for name in ("turn", "running"))
                (folder / f"{os.getpid()}.pid").touch()
                self._folder = folder

    def close(self) -> None:
        if self._folder:
            os.close(self._turn)
            os.close(self._running)
            (self._folder / f"{os.getpid()}.pid").unlink(missing_ok=True)
            self._folder = None

    @contextlib.contextmanager
    def testing(self) -> Iterator[None]:
        if self._folder is None or sys.platform == "win32":
            yield
            return
        before = os.environ.get(HELD)
        with self._having_turn():
            fcntl.flock(self._running, fcntl.LOCK_SH)
        os.environ[HELD] = str(self._folder)
        self._in_test = True
        try:
            yield
        finally:
            self._in_test = False
            fcntl.flock(self._running, fcntl.LOCK_UN)
            os.environ.pop(HELD, None)
            if before:
                os.environ[HELD] = before

    @contextlib.contextmanager
    def measuring(self) -> Iterator[tuple[Note, ...]]:
        if self._folder is None or sys.platform == "win32":
            with filelock.FileLock(self._folder / "turn.lock") if self._folder else contextlib.nullcontext():
                yield ()
            return
        fcntl.flock(self._running, fcntl.LOCK_UN)
        with self._having_turn():
            try:
                yield () if self._others_rest(self._folder) else (BESIDE,)
            finally:
                fcntl.flock(self._running, fcntl.LOCK_SH if self._in_test else fcntl.LOCK_UN)

    @contextlib.contextmanager
    def _having_turn(self) -> Iterator[None]:
        began = clock.real_now()
        while self._waiting and not _try(self._turn):
            self._pause(began)
        fcntl.flock(self._turn, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._turn, fcntl.LOCK_UN)

    def _others_rest(self, folder: Path) -> bool:
        began = looked = clock.real_now()
        used = None
        while not _try(self._running):
            if used is None or clock.real_now() - looked >= IDLE_S:
                before, used = used, _others_cpu_s(folder)
                looked = clock.real_now()
                if before is not None and 0 <= used - before < IDLE_SHARE * IDLE_S:
                    return True
            if clock.real_now() - began > PATIENCE_S:
                return False
            self._pause(began)
        return True

    def _pause(self, began: float) -> None:
        clock.real_sleep(0.01)
        if self._waiting and clock.real_now() - began > QUIET_S:
            self._waiting()
            self._waiting = None


def _folder_of(device_id: str) -> Path:
    user = os.getuid() if hasattr(os, "getuid") else "user"
    path = Path(tempfile.gettempdir()) / f"pytest-gpuperf-{user}" / re.sub(r"\W", "-", device_id)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.mkdir(exist_ok=True)
    return path


def _try(descriptor: int) -> bool:
    with contextlib.suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


def _others_cpu_s(folder: Path) -> float:
    return sum(host.cpu_seconds(int(path.stem)) for path in folder.glob("*.pid") if path.stem != str(os.getpid()))
