"""A small process that outlives a killed run, to end its builds and remove its folders."""

import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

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
        command, none = [sys.executable, "-I", "-S", "-c", _CODE], subprocess.DEVNULL
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=none, stderr=none, start_new_session=True
        )
        self._charges: list[int | str] = []

    @contextlib.contextmanager
    def minding(self, charge: int | Path) -> Iterator[None]:
        """A process group, or a folder."""
        self._charges.append(entry := charge if isinstance(charge, int) else str(charge))
        self._tell()
        try:
            yield
        finally:
            self._charges.remove(entry)
            self._tell()

    def _tell(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError):
            self._process.stdin.write(json.dumps(self._charges).encode() + b"\n")
            self._process.stdin.flush()

    def close(self) -> None:
        assert self._process.stdin is not None
        self._process.kill()
        self._process.wait()
        with contextlib.suppress(OSError):
            self._process.stdin.close()
