"""The start of a helper process: its line to the parent, its import paths and its sandbox."""

import contextlib
import gc
import importlib
import os
import sys
from pathlib import Path
from typing import IO, NoReturn, cast

from ..provenance import loaded
from . import protocol, redirect, sandbox
from .used_files import UsedFiles


def take_over_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Return standard input and output, and leave other code an empty input and the log in their place."""
    streams = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return streams


class Line:
    def __init__(self, is_forked: bool) -> None:
        requests, self._output = take_over_streams()
        self._input = protocol.received(requests)
        self._is_forked = is_forked
        self.start = cast(protocol.Start, self.receive())

    def receive(self) -> protocol.Request:
        request = next(self._input, None)
        if request is None:  # The parent was killed.
            os._exit(1)
        return cast(protocol.Request, request)

    def reply(self, message: protocol.Reply) -> None:
        protocol.send(self._output, message)

    def insist_on_own_imports(self) -> None:
        """A forked helper ends here, and the parent starts a new interpreter in its place."""
        if self._is_forked:
            self.reply(protocol.Restart())
            os._exit(0)


def main(is_forked: bool = False) -> NoReturn:
    gc.disable()  # Importing torch is much of a race's time, and collections are much of that. Serving enables them.
    line = Line(is_forked)
    start = line.start
    with contextlib.suppress(OSError):  # When memory runs out, Linux is to end this process and not the test run.
        Path("/proc/self/oom_score_adj").write_text("1000")
    sandbox.confine(start.writable, start.cover)
    sys.path[:] = start.path if start.lent is None else [*start.path, *sys.path, *start.lent]
    if start.root != start.live:
        if any(loaded.in_project(file, start.live) for file in loaded.module_files()):
            line.insist_on_own_imports()  # The project is torch, or something that torch imports.
        os.environ["PYTHONPATH"] = redirect.for_children(start.live, start.root, start.folder, os.getenv("PYTHONPATH"))
        redirect.Redirect(start.live, start.root).install()
    code = importlib.import_module(start.invocation.entry).serve(line, UsedFiles())
    sys.stdout.flush()
    os._exit(code or 1)  # Serving ends only when something is wrong.
