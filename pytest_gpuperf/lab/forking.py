"""Forking helpers from one process that has imported torch and pytest, which is most of a helper's start.

It never touches the device, since CUDA does not survive a fork. It cannot be ``multiprocessing``'s fork server: a
process has only one, which the user's data loaders would share, and starting it fixes the user's start method.
"""

import contextlib
import gc
import importlib
import os
import random
import select
import signal
import tempfile
import traceback
from collections.abc import Callable, Mapping
from multiprocessing import reduction
from multiprocessing.connection import Connection
from pathlib import Path
from typing import IO, NoReturn

from .. import clock
from . import serving

PRELOADED = (
    "torch",
    "pytest_gpuperf.plugin",
    "pytest_gpuperf.session.helper.server",
    "pytest_gpuperf.session.helper.jobs",
)
PATIENCE_S = 120.0
_padding: list[bytes] = []


class Forked:
    """As much of ``Popen`` as is needed. The server is its parent, and so is asked for its exit code."""

    def __init__(self, server: Connection, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        self._server = server
        self.stdin = stdin
        self.stdout = stdout
        self.pid: int = server.recv()
        self.returncode: int | None = None

    def poll(self) -> int | None:
        return self._ask(os.WNOHANG)

    def wait(self) -> int | None:
        return self._ask(0)

    def _ask(self, flags: int) -> int | None:
        if self.returncode is None:
            try:
                self._server.send(("wait", self.pid, flags))
                self.returncode = self._server.recv()
            except (OSError, EOFError):
                self.returncode = -signal.SIGKILL
        return self.returncode


def fork(server: Connection, cwd: Path, env: Mapping[str, str], log: Path, waiting: Callable[[], None]) -> Forked:
    """Raises ``OSError`` or ``EOFError`` if the server is gone."""
    their_input, our_input = os.pipe()
    our_output, their_output = os.pipe()
    with contextlib.ExitStack() as unless_forked, open(their_input, "rb"), open(their_output, "wb"):
        stdin = unless_forked.enter_context(open(our_input, "wb"))
        stdout = unless_forked.enter_context(open(our_output, "rb"))
        unless_forked.callback(server.close)  # A late answer would be taken for that to the next question.
        server.send(("fork", cwd, dict(env), log))
        reduction.send_handle(server, their_input, None)
        reduction.send_handle(server, their_output, None)
        watch = select.poll()
        watch.register(server, select.POLLIN)
        deadline = clock.real_now() + PATIENCE_S
        while not watch.poll(250):
            waiting()
            if clock.real_now() > deadline:
                raise TimeoutError
        unless_forked.pop_all()
    return Forked(server, stdin, stdout)


def main() -> None:
    gc.disable()
    line = Connection(os.dup(0))
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()  # A collection in a helper would copy every page.
    while True:
        match line.recv():
            case "wait", pid, flags:
                ended, status = os.waitpid(pid, flags)
                line.send(os.waitstatus_to_exitcode(status) if ended else None)
            case "fork", cwd, env, log:
                streams = [reduction.recv_handle(line), reduction.recv_handle(line)]
                pid = os.fork()
                if not pid:
                    line.close()
                    _be_helper(streams, cwd, env, log)
                os.setpgid(pid, pid)  # The helper waits for its first message, so has started nothing yet.
                for stream in streams:
                    os.close(stream)
                line.send(pid)


def _be_helper(streams: list[int], cwd: Path, env: Mapping[str, str], log: Path) -> NoReturn:
    try:
        for number, stream in enumerate([*streams, os.open(log, os.O_WRONLY | os.O_CREAT, 0o600)]):
            os.dup2(stream, number)
            os.close(stream)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        tempfile.tempdir = None
        # Forks would otherwise lay their objects out alike, and a side's bias would repeat in every pair.
        _padding.extend(bytes(size) for size in range(0, 2048, 16) for _ in range(random.randrange(40)))
        serving.main(is_forked=True)
    except BaseException:
        traceback.print_exc()
    os._exit(1)
