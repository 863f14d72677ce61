"""Forking helpers from one process that has imported torch and pytest, which is most of a helper's start.

It imports nothing of the project's and never touches the device, since CUDA does not survive a fork.
"""

import contextlib
import gc
import importlib
import os
import pickle
import random
import select
import signal
import socket
import struct
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from .. import clock
from ..provenance import loaded
from . import process

PRELOADED = ("torch", "pytest", "pytest_gpuperf.lab.serving", "pytest_gpuperf.timing.sampler")
PATIENCE_S = 120.0
_NUMBER = struct.Struct("i")
_padding: list[object] = []


class Forked:
    """As much of ``Popen`` as is needed. Its parent sends its pid, and later its exit code."""

    def __init__(self, stdin: IO[bytes], stdout: IO[bytes], status: socket.socket) -> None:
        self.stdin, self.stdout, self._status = stdin, stdout, status
        self.returncode: int | None = None
        if (pid := self._read()) is None:
            raise OSError("it could not be forked")
        self.pid = pid

    def _read(self) -> int | None:
        data = self._status.recv(_NUMBER.size, socket.MSG_WAITALL)
        return int(_NUMBER.unpack(data)[0]) if data else None

    def poll(self) -> int | None:
        return self.wait() if self.returncode is not None or _has_data(self._status, 0) else None

    def wait(self) -> int:
        if self.returncode is None:
            with self._status:
                self.returncode = -signal.SIGKILL if (code := self._read()) is None else code
        return self.returncode


class Server:
    def __init__(self, live: Path, folder: Path, env: Mapping[str, str]) -> None:
        self._line, theirs = socket.socketpair()
        with theirs:
            command = process.python(sys.executable, __name__, str(live))
            self._process = process.detached(command, folder, env, folder / "forking.log", stdin=theirs)
        self._is_fit: bool | None = None

    def is_fit(self, waiting: Callable[[], None]) -> bool:
        deadline = clock.real_now() + PATIENCE_S
        while self._is_fit is None:
            if _has_data(self._line, 250):
                self._is_fit = bool(self._line.recv(1))
            elif clock.real_now() > deadline:
                self._is_fit = False
            waiting()
        return self._is_fit

    def fork(self, cwd: Path, env: Mapping[str, str], log: Path) -> Forked:
        (their_in, our_in), (our_out, their_out), (status, theirs) = os.pipe(), os.pipe(), socket.socketpair()
        with theirs, open(their_in, "rb"), open(their_out, "wb"):
            socket.send_fds(self._line, [b"."], [their_in, their_out, theirs.fileno()])
        status.sendall(pickle.dumps((str(cwd), dict(env), str(log))))
        return Forked(os.fdopen(our_in, "wb"), os.fdopen(our_out, "rb"), status)

    def close(self) -> None:
        self._line.close()
        with contextlib.suppress(OSError):
            self._process.kill()  # Not its group: each helper's parent has yet to collect it.
        self._process.wait()


def _has_data(line: socket.socket, within_ms: int) -> bool:
    (watch := select.poll()).register(line, select.POLLIN)
    return bool(watch.poll(within_ms))


def main() -> None:
    gc.disable()
    line = socket.socket(fileno=os.dup(0))
    for name in PRELOADED:
        importlib.import_module(name)
    if any(loaded.in_project(file, Path(sys.argv[-1])) for file in loaded.module_files()):
        return  # The project is torch, or is loaded at startup, so each side must import its own.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    line.sendall(b".")
    while descriptors := socket.recv_fds(line, 1, 3)[1]:
        if not os.fork():
            line.close()
            _be_parent(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _be_parent(stdin: int, stdout: int, status: int) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with contextlib.suppress(OSError, EOFError), socket.socket(fileno=status) as line:
        with line.makefile("rb") as file:
            cwd, env, log = pickle.load(file)
        if not (pid := os.fork()):
            os.setsid()
            line.sendall(_NUMBER.pack(os.getpid()))  # Only now is there a group to kill.
            line.close()
            _be_helper(stdin, stdout, cwd, env, log)
        os.close(stdin)
        os.close(stdout)
        line.sendall(_NUMBER.pack(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
    os._exit(0)


def _be_helper(stdin: int, stdout: int, cwd: str, env: Mapping[str, str], log: str) -> None:
    import tempfile
    import traceback

    from . import serving

    try:
        for number, descriptor in enumerate((stdin, stdout, os.open(log, os.O_WRONLY | os.O_CREAT, 0o600))):
            os.dup2(descriptor, number)
            os.close(descriptor)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        tempfile.tempdir = None
        # Forks would otherwise lay their objects out alike, and a side's bias would repeat in every pair.
        _padding.extend(bytes(size) for size in range(0, 2048, 16) for _ in range(random.randrange(40)))
        serving.main()
    except BaseException:
        traceback.print_exc()
    os._exit(1)
