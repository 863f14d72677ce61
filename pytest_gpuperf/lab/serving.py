"""The start of a helper process: its line to the parent, its import paths, and its sandbox."""

import gc
import importlib
import os
import queue
import signal
import sys
import threading
from typing import cast

from . import protocol, sandbox


class Line:
    """Takes over standard input and output, and leaves the tests a log file and an empty input in their place."""

    def __init__(self) -> None:
        self._input, self._output = protocol.received(os.fdopen(os.dup(0), "rb")), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        self.start = cast(protocol.Start, next(self._input))
        self._requests: queue.SimpleQueue[object] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for request in self._input:
            self._requests.put(request)
        # The parent kills its helpers when it is done. The end of input means that it was killed itself.
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)
        os._exit(1)

    def receive(self) -> protocol.Request:
        return cast(protocol.Request, self._requests.get())

    def reply(self, message: protocol.Reply) -> None:
        protocol.send(self._output, message)


def main() -> None:
    gc.disable()  # Importing torch is much of a race's time, and collections are much of that. Serving enables them.
    start = (line := Line()).start
    sys.path[:] = start.path if start.lent is None else [*start.path, *sys.path, *start.lent]
    box = sandbox.Sandbox(start.live, start.root)
    if start.root != start.live:
        os.environ["PYTHONPATH"] = sandbox.for_children(start.live, start.root, start.folder, os.getenv("PYTHONPATH"))
    code = importlib.import_module(start.invocation.entry).serve(line, box)
    sys.stdout.flush()
    os._exit(code or 1)  # Serving ends only when something is wrong.
