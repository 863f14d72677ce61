"""A small process that outlives a killed run, to end its helpers and builds and remove its folders."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from .process import Child

_CODE = """
import contextlib, json, os, shutil, sys, time
left = [[], *map(json.loads, sys.stdin)][-1]
for group in (each for each in left if isinstance(each, int)):
    with contextlib.suppress(OSError):
        getattr(os, "killpg", os.kill)(group, 9)
for pause in (0, 1) if left else ():
    time.sleep(pause)
    for folder in (each for each in left if isinstance(each, str)):
        shutil.rmtree(folder, ignore_errors=True)
"""


class Janitor:
    def __init__(self) -> None:
        command = [sys.executable, "-I", "-S", "-c", _CODE]
        none = subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, bufsize=0, stdin=subprocess.PIPE, stdout=none, stderr=none, start_new_session=True
        )
        assert self._process.stdin is not None
        self._line = self._process.stdin
        self._charges: list[int | Path] = []

    @contextlib.contextmanager
    def minding(self, charge: int | Path) -> Iterator[None]:
        """A process group, or a folder."""
        self._charges.append(charge)
        self._tell()
        try:
            yield
        finally:
            self._charges.remove(charge)
            self._tell()

    @contextlib.contextmanager
    def running(self, child: Child) -> Iterator[None]:
        """A child that leads a process group, which is ended with all that it has started."""
        with self.minding(child.pid):
            try:
                yield
            finally:
                with contextlib.suppress(OSError):
                    if sys.platform == "win32":
                        os.kill(child.pid, signal.SIGTERM)
                    else:
                        os.killpg(child.pid, signal.SIGKILL)
                child.wait()
                if child.stdin:
                    with contextlib.suppress(OSError):
                        child.stdin.close()

    def _tell(self) -> None:
        with contextlib.suppress(OSError):
            self._line.write(json.dumps(self._charges, default=str).encode() + b"\n")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        self._line.close()
