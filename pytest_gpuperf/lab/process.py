"""A helper process, seen from the parent."""

import contextlib
import os
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

from .. import clock
from ..gate.evidence import MissingTest, RaceBroke
from ..provenance.loaded import OWN_FOLDER
from . import protocol

R = TypeVar("R", bound=protocol.Reply)
# Both sides run this very copy of the plugin, and take nothing else from the folder that it lies in.
LOAD_PLUGIN = (
    "import importlib.util as u, sys; "
    f"spec = u.spec_from_file_location('pytest_gpuperf', {str(OWN_FOLDER / '__init__.py')!r}); "
    "sys.modules.setdefault(spec.name, plugin := u.module_from_spec(spec)); spec.loader.exec_module(plugin); "
)


class Child(Protocol):
    @property
    def pid(self) -> int: ...
    @property
    def returncode(self) -> int | None: ...
    @property
    def stdin(self) -> IO[bytes] | None: ...
    @property
    def stdout(self) -> IO[bytes] | None: ...
    def poll(self) -> int | None: ...
    def wait(self) -> int: ...


def python(interpreter: str, module: str, *args: str) -> list[str]:
    """The command that runs ``main`` of one of this plugin's modules."""
    return [
        interpreter,
        "-c",
        f"import sys; del sys.path[: not sys.path[0]]; {LOAD_PLUGIN}import {module} as m; m.main()",
        *args,
    ]


def kill(child: Child) -> None:
    """End a child that leads its own session, with anything that it has started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            os.kill(child.pid, signal.SIGTERM)
        else:
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def ends_within(child: Child, seconds: float, waiting: Callable[[], None]) -> bool:
    """Not ``Popen.wait``, whose clock a test may have frozen."""
    deadline = clock.real_now() + seconds
    while child.poll() is None and clock.real_now() < deadline:
        clock.real_sleep(0.02)
        waiting()
    return child.returncode is not None


def last_words(log: Path) -> str:
    lines = [line.strip() for line in log.read_bytes()[-8000:].decode(errors="replace").splitlines() if line.strip()]
    fatal = [line.removeprefix("E ").strip() for line in lines if line.startswith(("E ", "ERROR:", "Fatal Python"))]
    return (fatal or lines or ["it printed nothing"])[-1][:300]


def detached(
    command: str | list[str], cwd: Path, env: Mapping[str, str], log: Path, **how: Any
) -> subprocess.Popen[bytes]:
    """In a session of its own, so that Ctrl-C reaches the parent alone, which then ends the whole group."""
    with log.open("wb") as output:
        how = {"stdout": output, "stderr": output} | how
        return subprocess.Popen(command, cwd=cwd, env=env, start_new_session=True, **how)


def spawn(cwd: Path, env: Mapping[str, str], log: Path, interpreter: str = sys.executable) -> Child:
    command = python(interpreter, f"{__package__}.serving", str(log))  # The log is named for those who run ps.
    return detached(command, cwd, env, log, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


class Helper:
    def __init__(self, label: str, start: protocol.Start, child: Child, waiting: Callable[[], None]) -> None:
        self.label, self._waiting, self._log = label, waiting, start.folder / "log"
        self.files: set[str] = set()
        """Every file that it has loaded code from, or has read outside an environment."""
        self.alive, self._greeted = True, False
        self._child = child
        self._replies: queue.SimpleQueue[object] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()
        self.send(start)

    def _listen(self) -> None:
        assert self._child.stdout is not None
        for reply in protocol.received(self._child.stdout):
            self._replies.put(reply)
        self._replies.put(None)

    def greet(self, options: Callable[[frozenset[str]], protocol.Options], timeout_s: float) -> None:
        if not self._greeted:
            self._greeted = True
            self.send(options(self.receive(protocol.Hello, timeout_s).options))

    def send(self, request: protocol.Request) -> None:
        assert self._child.stdin is not None
        protocol.send(self._child.stdin, request)

    def receive(self, kind: type[R], timeout_s: float) -> R:
        reply = self._next(timeout_s)
        if isinstance(reply, protocol.Failed):
            raise (MissingTest if reply.missing else RaceBroke)(f"{self.label} {reply.why}")
        if not isinstance(reply, kind):
            raise RaceBroke(self._obituary())
        self.files.update(getattr(reply, "files", ()))
        return reply

    def _next(self, timeout_s: float) -> object:
        deadline = clock.real_now() + timeout_s
        while clock.real_now() < deadline:
            with contextlib.suppress(queue.Empty):
                return self._replies.get(timeout=0.25)
            self._waiting()
            if self._child.poll() is not None:
                return None
        self.stop()
        raise RaceBroke(f"{self.label} did not answer in {timeout_s:.0f} s (see race_timeout)")

    def ask(self, request: protocol.Request, kind: type[R], timeout_s: float) -> R:
        self.send(request)
        return self.receive(kind, timeout_s)

    def _obituary(self) -> str:
        ends_within(self._child, 5, self._waiting)
        self.stop()
        code = self._child.wait()
        if code < 0:
            advice = ", perhaps out of memory" if code == -9 else ""
            return f"{self.label} crashed with {signal.Signals(-code).name}{advice}"
        return f"{self.label} exited with code {code}: {last_words(self._log)}"

    def stop(self) -> None:
        if self.alive:
            self.alive = False
            kill(self._child)
            with contextlib.suppress(OSError):
                assert self._child.stdin is not None
                self._child.stdin.close()
