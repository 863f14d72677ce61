"""A worker process, seen from the parent. They exchange one JSON object a line."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..store.loaded import OWN_FOLDER
from .errors import MissingTest, RaceBroke

# Both sides run this very copy of the plugin, even where the old commit holds another.
_BOOT = (
    "import sys; sys.path[0] = sys.argv[1]; import pytest_gpuperf; del sys.path[0]; "
    "from pytest_gpuperf.confirm.boot import main; main(sys.argv[2])"
)


def kill(child: subprocess.Popen[bytes]) -> None:
    """End a child that leads its own session, with anything that it has started."""
    with contextlib.suppress(OSError):
        if sys.platform == "win32":
            child.kill()
        else:
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def last_words(log: Path) -> str:
    lines = [line.strip() for line in log.read_bytes()[-8000:].decode(errors="replace").splitlines() if line.strip()]
    fatal = [line.removeprefix("E ").strip() for line in lines if line.startswith(("E ", "ERROR:", "Fatal Python"))]
    return (fatal or lines or ["it printed nothing"])[-1][:300]


class Worker:
    def __init__(
        self, label: str, folder: Path, spec: Mapping[str, Any], env: Mapping[str, str], waiting: Callable[[], None]
    ) -> None:
        self.label, self._waiting, self._log = label, waiting, folder / "log"
        self.files: set[str] = set()
        """Every file that it has loaded code from."""
        self.alive = True
        (folder / "spec.json").write_text(json.dumps(spec))
        with self._log.open("wb") as log:
            self._child = subprocess.Popen(
                [sys.executable, "-c", _BOOT, str(OWN_FOLDER.parent), str(folder / "spec.json")],
                cwd=spec["cwd"],
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl-C reaches the parent alone, which then ends the whole group.
            )
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as lines:
            for line in lines:
                self._replies.put(line)
        self._replies.put(b"")

    def send(self, op: str, **arguments: object) -> None:
        assert self._child.stdin is not None
        with contextlib.suppress(OSError, ValueError):  # If it has died, receive() says how.
            self._child.stdin.write(json.dumps({"op": op, **arguments}).encode() + b"\n")
            self._child.stdin.flush()

    def receive(self, timeout_s: float) -> dict[str, Any]:
        deadline, line = time.monotonic() + timeout_s, None
        while line is None:
            try:
                line = self._replies.get(timeout=0.25)
            except queue.Empty:
                self._waiting()
                if self._child.poll() is not None:
                    line = b""
                elif time.monotonic() > deadline:
                    self.stop()
                    raise RaceBroke(f"{self.label} did not answer in {timeout_s:.0f} s (see race_timeout)") from None
        if not line.endswith(b"\n"):
            raise RaceBroke(self._obituary())
        reply = dict(json.loads(line))
        self.files.update(reply.get("files", ()))
        if "missing" in reply:
            raise MissingTest(f"{self.label} has no such benchmark")
        if "error" in reply:
            raise RaceBroke(f"{self.label} {reply['error']}")
        return reply

    def ask(self, op: str, timeout_s: float, **arguments: object) -> dict[str, Any]:
        self.send(op, **arguments)
        return self.receive(timeout_s)

    def _obituary(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(5)
        self.stop()
        code = self._child.returncode
        if code < 0:
            return f"{self.label} crashed with {signal.Signals(-code).name}" + (
                ", perhaps out of memory" * (code == -9)
            )
        return f"{self.label} exited with code {code}: {last_words(self._log)}"

    def stop(self) -> None:
        if self.alive:
            self.alive = False
            kill(self._child)
            with contextlib.suppress(OSError):
                assert self._child.stdin is not None
                self._child.stdin.close()
