"""The start of a worker process: its line to the parent, its import paths, and a log of the code that it loads."""

from __future__ import annotations

import contextlib
import gc
import importlib
import json
import os
import queue
import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import Any

from ..store import loaded
from ..store.sources import NATIVE_SUFFIXES
from .redirect import Redirect

_CODE_SUFFIXES = (".py", ".so", ".cubin", *NATIVE_SUFFIXES)


class Line:
    """Takes over standard input and output, and leaves the tests a log file and an empty input in their place."""

    def __init__(self, scratch: str) -> None:
        self._scratch = scratch
        self._input, self._output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._opened: set[str] = set()
        self._reported: set[str] = set()
        threading.Thread(target=self._listen, daemon=True).start()
        sys.addaudithook(self._audit)

    def _listen(self) -> None:
        for line in self._input:
            self._requests.put(line)
        # The parent kills its workers when it is done. The end of input means that it was killed itself.
        shutil.rmtree(self._scratch, ignore_errors=True)
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    def _audit(self, event: str, args: tuple[Any, ...]) -> None:
        """Sees code that never enters ``sys.modules``: files that are executed, or read to be compiled."""
        if event == "open" and isinstance(args[0], (str, os.PathLike)) and str(args[0]).endswith(_CODE_SUFFIXES):
            self._opened.add(os.path.abspath(args[0]))
        elif event == "exec" and os.path.isabs(name := getattr(args[0], "co_filename", "")):
            self._opened.add(name)

    def receive(self) -> dict[str, Any]:
        return dict(json.loads(self._requests.get()))

    def reply(self, **fields: object) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._output.write(json.dumps(fields).encode() + b"\n")
            self._output.flush()

    def new_files(self) -> list[str]:
        fresh = {*self._opened, *loaded.module_files(), *loaded.libraries()} - self._reported
        self._reported |= fresh
        return [os.path.realpath(path) for path in fresh if os.path.isfile(path)]


def main(spec_path: str) -> None:
    gc.disable()  # Importing torch is much of a race's time, and collections are much of that. Serving enables them.
    spec = json.loads(Path(spec_path).read_text())
    line = Line(spec["scratch"])
    sys.path[:] = spec["path"]
    if spec["root"] != spec["live"]:
        Redirect(Path(spec["live"]), Path(spec["root"])).install()
    code = importlib.import_module(spec["entry"]).serve(spec, line)
    sys.stdout.flush()
    os._exit(code or 1)  # Serving ends only when something is wrong.
