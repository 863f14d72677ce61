"""A helper process, seen from the parent."""

import contextlib
import queue
import signal
import threading
from typing import IO, TypeVar

from .. import clock
from ..errors import MissingTest, NoRace
from ..provenance import loaded
from . import process, protocol
from .starting import Side, Starter

R = TypeVar("R", bound=protocol.Reply)
MAX_DEATHS = 3
"""How often helpers of one kind may die before no more are started."""


class Helper:
    def __init__(self, starter: Starter, side: Side) -> None:
        self.label = side.label
        self.advice = side.advice
        self.is_live = side.root == starter.origin.live
        self.files: set[str] = set()
        """Every file that it has loaded code from, or has read outside an environment."""
        self._starter = starter
        self._side = side
        self._running = contextlib.ExitStack()
        self._start(may_fork=True)
        starter.cleanup.callback(self.stop)

    def _start(self, *, may_fork: bool) -> None:
        try:
            self._folder = self._starter.new_folder()
            self._child = self._starter.launch(self._side, self._folder, may_fork)
            start = self._starter.first_message(self._side, self._folder)
        except OSError as error:
            advice = "it needs free memory, and room in $TMPDIR"
            raise NoRace(f"{self.label} could not be started: {error}; {advice}") from None
        self._running.enter_context(self._starter.janitor.running(self._child))
        self.alive = True
        self._replies: queue.SimpleQueue[object] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(self._child.stdout, self._replies), daemon=True).start()
        self.send(start)

    def send(self, request: protocol.Request) -> None:
        assert self._child.stdin is not None
        self._asked = request
        protocol.send(self._child.stdin, request)

    def receive(self, kind: type[R], timeout_s: float) -> R:
        reply = self._next(timeout_s)
        if isinstance(reply, protocol.Restart):
            asked = self._asked
            self.stop()
            self._start(may_fork=False)
            return self.ask(asked, kind, timeout_s)
        if isinstance(reply, protocol.Failed):
            error = MissingTest if reply.missing else NoRace
            raise error(f"{self.label} {reply.why}; {reply.advice or self.advice}")
        if not isinstance(reply, kind):
            raise NoRace(f"{self.label} {self._obituary()}; {self.advice}")
        self.files.update(map(loaded.real, getattr(reply, "files", ())))
        return reply

    def ask(self, request: protocol.Request, kind: type[R], timeout_s: float) -> R:
        self.send(request)
        return self.receive(kind, timeout_s)

    def _next(self, timeout_s: float) -> object:
        deadline = clock.real_now() + timeout_s
        while clock.real_now() < deadline:
            with contextlib.suppress(queue.Empty):
                return self._replies.get(timeout=0.25)
            self._starter.waiting()
            if self._child.poll() is not None and self._replies.empty():
                return None
        self.stop()
        raise NoRace(f"{self.label} did not answer in {timeout_s:.0f} s; if it is only slow, raise race_timeout")

    def _obituary(self) -> str:
        process.ends_within(self._child, 5, self._starter.waiting)
        self.stop()
        code = self._child.wait() or 0
        if code == -9:
            return "crashed with SIGKILL, perhaps out of memory"
        if code < 0:
            return f"crashed with {signal.Signals(-code).name}"
        return f"exited with code {code}: {process.last_words(self._folder / 'log')}"

    def stop(self) -> None:
        self.alive = False
        self._running.close()


def _listen(pipe: IO[bytes], replies: queue.SimpleQueue[object]) -> None:
    for reply in protocol.received(pipe):
        replies.put(reply)
    replies.put(None)
