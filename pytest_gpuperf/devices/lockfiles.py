"""What this user's gpuperf processes on one machine know of each other, through lock files."""

import contextlib
import os
import re
import tempfile
import uuid
from pathlib import Path

import filelock

_base: list[str] = []


def base() -> str:
    return _base[0] if _base else tempfile.gettempdir()


def use_base(path: str) -> None:
    """A helper process has a temporary folder of its own, but must look where its parent does."""
    _base[:] = [path]


def folder(device_id: str) -> Path:
    user = os.getuid() if hasattr(os, "getuid") else "user"
    path = Path(base()) / f"pytest-gpuperf-{user}" / re.sub(r"\W", "-", device_id)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    path.mkdir(exist_ok=True)
    return path


class Members:
    """Those that have a device open. They take turns on it, so they are idle while one of them measures."""

    def __init__(self, device_id: str) -> None:
        self._device_id = device_id
        self._own: filelock.BaseFileLock | None = None

    def join(self) -> None:
        if self._own is None:
            with contextlib.suppress(OSError):
                self._own = filelock.FileLock(folder(self._device_id) / f"{os.getpid()}-{uuid.uuid4().hex}.member")
                self._own.acquire()
                self.others()  # Clears away the files of processes that have ended.

    def others(self) -> int:
        count = 0
        with contextlib.suppress(OSError):
            for path in folder(self._device_id).glob("*.member"):
                if path.name.startswith(f"{os.getpid()}-"):
                    continue
                try:
                    filelock.FileLock(path).acquire(blocking=False).lock.release()
                    path.unlink(missing_ok=True)
                except filelock.Timeout:
                    count += 1
        return count
