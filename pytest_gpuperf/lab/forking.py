"""Forking helpers, on Linux, from one process that has imported torch and pytest, which is most of a helper's start.

It never touches the device, since CUDA does not survive a fork. It cannot be ``multiprocessing``'s fork server: a
process has only one, which the user's data loaders would share, and starting it fixes the user's start method.
"""

import contextlib
import gc
import importlib
import os
import pickle
import random
import select
import signal
import tempfile
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, NoReturn, cast

from .. import clock
from . import protocol, serving
from .process import Child

PRELOADED = ("pytest_gpuperf.plugin", "pytest_gpuperf.session.helper.server", "pytest_gpuperf.session.helper.jobs")
PATIENCE_S = 120.0
_padding: list[bytes] = []


class Server:
    """Its methods raise ``OSError`` if the process is gone."""

    def __init__(self, child: Child) -> None:
        assert child.stdin and child.stdout
        self._questions = child.stdin
        self._answers = child.stdout

    def ask(self, *question: object, waiting: Callable[[], None] = lambda: None) -> int | None:
        try:
            protocol.send(self._questions, question)
            watch = select.poll()
            watch.register(self._answers, select.POLLIN)
            deadline = clock.real_now() + PATIENCE_S
            while not watch.poll(250):
                waiting()
                if clock.real_now() > deadline:
                    raise TimeoutError
            return cast(int | None, pickle.load(self._answers))
        except BaseException as error:
            self.close()  # A late answer would be taken for that to the next question.
            if isinstance(error, (EOFError, ValueError)):
                raise OSError("the fork server is gone") from None
            raise

    def close(self) -> None:
        self._answers.close()

    def fork(self, cwd: Path, env: Mapping[str, str], log: Path, waiting: Callable[[], None]) -> "Forked":
        their_input, our_input = os.pipe()
        our_output, their_output = os.pipe()
        with open(their_input, "rb"), open(their_output, "wb"), contextlib.ExitStack() as unless_forked:
            stdin = unless_forked.enter_context(open(our_input, "wb"))
            stdout = unless_forked.enter_context(open(our_output, "rb"))
            # By name and not over a socket, which tests may have forbidden or given a timeout.
            pipes = [f"{os.path.realpath('/proc/self')}/fd/{each}" for each in (their_input, their_output)]
            pid = cast(int, self.ask("fork", pipes, cwd, dict(env), log, waiting=waiting))
            unless_forked.pop_all()
        return Forked(self, pid, stdin, stdout)


class Forked:
    """As much of ``Popen`` as is needed. The server is its parent, and so is asked for its exit code."""

    def __init__(self, server: Server, pid: int, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        self._server = server
        self.pid = pid
        self.stdin = stdin
        self.stdout = stdout
        self._code: int | None = None

    def poll(self) -> int | None:
        return self._exit_code(os.WNOHANG)

    def wait(self) -> int | None:
        return self._exit_code(0)

    def _exit_code(self, flags: int) -> int | None:
        if self._code is None:
            try:
                self._code = self._server.ask("wait", self.pid, flags)
            except OSError:
                self._code = -signal.SIGKILL
        return self._code


def main() -> None:
    gc.disable()
    questions, answers = serving.take_over_streams()
    for name in PRELOADED:
        importlib.import_module(name)
    gc.freeze()  # A collection in a helper would copy every page.
    for question in protocol.received(questions):
        match question:
            case "wait", int(pid), int(flags):
                ended, status = os.waitpid(pid, flags)
                protocol.send(answers, os.waitstatus_to_exitcode(status) if ended else None)
            case "fork", (str(their_input), str(their_output)), Path() as cwd, dict(env), Path() as log:
                with open(their_input, "rb") as stdin, open(their_output, "wb") as stdout, log.open("wb") as stderr:
                    pid = os.fork()
                    if not pid:
                        questions.close()
                        answers.close()
                        _be_helper([stdin, stdout, stderr], cwd, env)
                os.setpgid(pid, pid)  # The helper waits for its first message, so has started nothing yet.
                protocol.send(answers, pid)


def _be_helper(streams: list[IO[bytes]], cwd: Path, env: Mapping[str, str]) -> NoReturn:
    try:
        for number, stream in enumerate(streams):
            os.dup2(stream.fileno(), number)
            stream.close()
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
