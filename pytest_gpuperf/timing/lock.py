"""Taking turns on a device, across xdist workers and separate pytest runs.

Every test holds the device shared, and a measurement holds it alone: another test's fixtures disturb a timing as much
as its benchmark would. The system frees the locks of a process that dies.
"""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import filelock

from . import sharing

HELD = "_PYTEST_GPUPERF_LOCK"
"""Tells a pytest run that a test has started not to wait for that very test."""
PATIENCE_S = 2.0


class DeviceLock:
    def __init__(self, device_id: str, waiting: Callable[[], None] | None) -> None:
        self._waiting, self._shared = waiting, False
        self._folder: Path | None = None
        self._queue = self._device = -1
        with contextlib.suppress(OSError):
            if os.environ.get(HELD) != str(folder := sharing.folder(device_id)):
                self._queue, self._device = (
                    os.open(folder / name, os.O_RDWR | os.O_CREAT, 0o600) for name in ("queue", "turn")
                )
                self._folder = folder

    def close(self) -> None:
        if self._folder:
            os.close(self._queue)
            os.close(self._device)
            self._folder = None

    @contextlib.contextmanager
    def shared(self) -> Iterator[None]:
        if self._folder is None or sys.platform == "win32":
            yield
            return
        before = os.environ.get(HELD)
        self._take(alone=False)
        os.environ[HELD], self._shared = str(self._folder), True
        try:
            yield
        finally:
            self._shared = False
            self._give()
            os.environ.pop(HELD, None)
            os.environ.update({HELD: before} if before else {})

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        if self._folder is None or sys.platform == "win32":
            with filelock.FileLock(self._folder / "turn.lock") if self._folder else contextlib.nullcontext():
                yield
            return
        self._give()  # First, or two tests that both want it alone would wait for each other.
        self._take(alone=True)
        try:
            yield
        finally:
            self._give()
        if self._shared:
            self._take(alone=False)

    def _take(self, *, alone: bool) -> None:
        """Through a queue, so that a stream of short tests cannot keep a measurement waiting for ever."""
        import fcntl

        self._lock(self._queue, fcntl.LOCK_EX)
        try:
            self._lock(self._device, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        finally:
            fcntl.flock(self._queue, fcntl.LOCK_UN)

    def _lock(self, descriptor: int, kind: int) -> None:
        import fcntl

        deadline = time.monotonic() + PATIENCE_S
        while self._waiting:
            with contextlib.suppress(BlockingIOError):
                return fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
            if time.monotonic() > deadline:
                self._waiting()
                self._waiting = None
            time.sleep(0.05)
        return fcntl.flock(descriptor, kind)

    def _give(self) -> None:
        import fcntl

        fcntl.flock(self._device, fcntl.LOCK_UN)
