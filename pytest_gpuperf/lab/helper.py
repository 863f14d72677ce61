"""A helper process, seen from the parent."""

import contextlib
import queue
import re
import signal
import threading
from typing import IO, TypeVar

from .. import clock
from ..errors import MissingTest, NoRace, NoRoom
from ..provenance import loaded
from . import logbook, process, protocol, redirect, sandbox
from .starting import Side, Starter

R = TypeVar("R", bound=protocol.Reply)
MAX_DEATHS = 3
"""How often helpers of one kind may die before no more are started."""
LEAVE_S = 30.0
"""How long it may take to tear its fixtures down."""
_ROOM = "each helper process needs room for the test's fixtures and inputs"
_CONFINED = "a helper process may write only to its copy of the project, to tmp_path and to race_writable"
_REFUSED = re.compile(r"Permission denied|Read-only file|cross-device link|cannot be opened|(readonly|open) database")


class Helper:
    def __init__(self, starter: Starter, side: Side) -> None:
        starter.check_sandbox()
        self.label = side.label
        self.advice = side.advice
        self.is_live = side.root == starter.origin.live
        self.files: set[str] = set()
        """Every file that it has loaded code from, or has read outside an environment."""
        self._starter = starter
        self._side = side
        self._running = contextlib.ExitStack()
        self._start(may_fork=True)

    def _start(self, *, may_fork: bool) -> None:
        try:
            if self.is_live:
                self._side = self._side._replace(root=self._starter.current_root)
            self._folder = self._starter.home.new_folder()
            self._child = self._starter.launch(self._side, self._folder, may_fork)
            start = self._starter.first_message(self._side, self._folder)
        except OSError as error:
            advice = "it needs free memory, and room in $TMPDIR"
            raise NoRace(f"{self.label} could not be started: {error}; {advice}") from None
        self._running.enter_context(self._starter.home.janitor.running(self._child))
        self._starter.stops.append(self.stop)
        self._running.callback(self._starter.stops.remove, self.stop)
        self.alive, self._is_up = True, False
        self._logged = 0
        """How long its log was when it last left a test."""
        self.wants_other_cover = False
        """Its test has just failed, perhaps for having a cover or for lacking one."""
        self.opened: list[protocol.Open] = []
        """What has run on the fixtures that it keeps."""
        self._replies: queue.SimpleQueue[object] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(self._child.stdout, self._replies), daemon=True).start()
        self.send(start)

    @property
    def is_covered(self) -> bool:
        return self._side.is_covered

    def set_cover(self, is_covered: bool) -> None:
        """That takes a new process."""
        if is_covered != self.is_covered:
            self.stop()
            self._side = self._side._replace(is_covered=is_covered)
            self._start(may_fork=True)

    def wait_until_up(self, timeout_s: float) -> None:
        """A process that is still starting would disturb another's times. If it dies, its next answer says so."""
        if self.alive and not self._is_up:
            self.send(protocol.Close())
            reply = self._next(timeout_s)
            if isinstance(reply, protocol.Restart):
                self.stop()
                self._start(may_fork=False)
                return self.wait_until_up(timeout_s)
            self._is_up = True
            self._is_idle = reply is not None

    def send(self, request: protocol.Request) -> None:
        assert self._child.stdin is not None
        self._asked = request
        self._is_idle = False
        if isinstance(request, protocol.Open):
            self.opened.append(request)
        protocol.send(self._child.stdin, request)

    def receive(self, kind: type[R], timeout_s: float) -> R:
        reply = self._next(timeout_s)
        self._is_up = True
        self.wants_other_cover = False
        reply = self._obituary() if reply is None else reply
        self._is_idle = isinstance(reply, (protocol.Closed, protocol.Failed))
        if isinstance(reply, protocol.Restart) or self._moves_to_the_mirror(reply):
            asked = self._asked
            self.stop()
            self._start(may_fork=not isinstance(reply, protocol.Restart))
            return self.ask(asked, kind, timeout_s)
        if isinstance(reply, protocol.Failed):
            raise self._error(reply)
        assert isinstance(reply, kind)
        if isinstance(reply, protocol.Closed):
            self._logged = (self._folder / "log").stat().st_size
        files = set(map(loaded.real, getattr(reply, "files", ())))
        if self.is_live and self._side.root != self._starter.origin.live:
            files = {redirect.moved(path, self._side.root, self._starter.origin.live) for path in files}
        self.files |= files
        return reply

    def _may_be_our_doing(self, reply: object) -> bool:
        """A test that is kept from writing can fail in any way."""
        has_failed = isinstance(reply, protocol.Failed) and not (reply.missing or reply.out_of_memory)
        return has_failed and self._starter.is_confining

    def _moves_to_the_mirror(self, reply: object) -> bool:
        is_in_place = self._side.root == self._starter.origin.live
        if is_in_place and self._may_be_our_doing(reply) and isinstance(self._asked, protocol.Open):
            with contextlib.suppress(OSError):
                self._starter.use_mirror()
                return True
        return False

    def _error(self, failed: protocol.Failed) -> NoRace:
        problem = f"{self.label} {failed.why}"
        if failed.log:
            problem += f" ({self._starter.logbook.keep(problem, failed.log)})"
        if failed.out_of_memory:
            return NoRoom(f"{problem}; {_ROOM}", in_setup=failed.in_setup)
        printed = failed.log + logbook.tail(self._folder / "log", self._logged)
        if self._may_be_our_doing(failed) and (self.is_covered or _REFUSED.search(printed)):
            self.wants_other_cover = sandbox.is_offered(with_cover=True)
            return NoRace(f"{problem}; {_CONFINED}")
        return (MissingTest if failed.missing else NoRace)(f"{problem}; {failed.advice or self.advice}")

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

    def _obituary(self) -> protocol.Failed:
        process.ends_within(self._child, 5, self._starter.waiting)
        self.stop()
        code = self._child.wait() or 0
        if code == -9:
            return protocol.Failed("was killed, probably for want of memory", out_of_memory=True, in_setup=True)
        why = f"crashed with {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
        return protocol.Failed(why, log=logbook.tail(self._folder / "log"))

    def stop(self) -> None:
        """Its wider fixtures may have started something that would outlive it."""
        with self._running:
            was_alive, self.alive = self.alive, False
            if was_alive and self._is_idle:
                self.send(protocol.Leave())
                with contextlib.suppress(queue.Empty):
                    self._replies.get(timeout=LEAVE_S)


def _listen(pipe: IO[bytes], replies: queue.SimpleQueue[object]) -> None:
    for reply in protocol.received(pipe):
        replies.put(reply)
    replies.put(None)
