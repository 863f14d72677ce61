"""The means of confirming a verdict that a whole run shares: other processes, and the time that they may take."""

import contextlib
import math
import mmap
import os
from collections.abc import Iterator
from typing import NamedTuple

from .. import clock
from ..errors import NoRace, NoTime
from ..gate.case import Main
from ..lab.racer import Racer
from ..lab.remeasure import Remeasurer
from ..lab.starting import Starter
from ..provenance.git import GitError
from ..records import AnyEntry, Sources
from . import head_start, real_files
from .changes import Changes
from .context import Context
from .helper import conditions, seeds
from .helper.origin import origin
from .progress import Progress
from .room import Load, Room
from .time_limit import TimeLimit

__tracebackhide__ = True
_NO_GIT = "this is not a git repository; in a clone, even a shallow one, it would be raced against the old code"
_SPENT = "confirm_budget is spent; raise it"


class _OutOfTime(Exception):
    """Not a ``NoRace``, after which helpers are still waited for."""


class _Processes(NamedTuple):
    starter: Starter
    remeasurer: Remeasurer
    racer: Racer | None


class Confirming:
    def __init__(self, context: Context, changes: Changes, test_files: set[str]) -> None:
        self.context = context
        self.changes = changes
        self.progress = Progress(context.config)
        self.quickest_probe_s = math.inf
        """The least that the probe of the interpreter has taken, which is the machine at its calmest."""
        self.seeds = seeds.Noting(context.device.torch)
        self.compiles = conditions.Compiles()
        self.time_limit = TimeLimit()
        self.room = Room(
            context.device, lambda: self._own.starter.stop_helpers(), lambda: bool(self._own.starter.stops)
        )
        for plugin in (self.seeds, self.compiles, self.time_limit, self.room):
            context.config.pluginmanager.register(plugin)
        self._origin = origin(context, test_files, self.seeds)
        self._by_process: dict[int, _Processes] = {}
        self._spent_s = memoryview(mmap.mmap(-1, 8)).cast("d")
        """One number, which tests that fork add to as well."""
        self._deadline = math.inf

    @property
    def _own(self) -> _Processes:
        """A test that has forked cannot talk to its parent's helpers."""
        if os.getpid() not in self._by_process:
            starter = Starter(self._origin, self._waiting, head_start.take(self.context.config))
            remeasurer = Remeasurer(starter)
            repo, finder = self.context.repo, self.changes.finder
            racer = Racer(repo, finder, self.changes.guards, starter, remeasurer.resident) if repo and finder else None
            self._by_process[os.getpid()] = _Processes(starter, remeasurer, racer)
        return self._by_process[os.getpid()]

    def prepare(self) -> None:
        """Where a race is certain, its processes can start while tests are collected."""
        if self.context.settings.confirm == "race" and self._own.racer:
            self._own.starter.prepare()

    @real_files.in_reach()
    def close(self) -> None:
        if own := self._by_process.pop(os.getpid(), None):
            own.starter.close()

    @property
    def remeasurer(self) -> Remeasurer:
        return self._own.remeasurer

    @property
    def racer(self) -> Racer:
        if self._own.racer is None:
            raise NoRace("git failed" if self.context.git_error else _NO_GIT)
        return self._own.racer

    @real_files.in_reach()
    def opponent(self, commit: str | None, entry: AnyEntry | None, now: Sources | None) -> str:
        """That commit, or else the one that holds the entry's code."""
        racer = self.racer
        if now is None:
            raise NoRace("git failed")
        if commit:
            return commit
        assert entry is not None
        return racer.opponent(entry.baseline, now)

    @real_files.in_reach()
    def main(self, entry: AnyEntry | None, now: Sources | None) -> Main | None:
        """None unless this is a branch."""
        if self.context.update or not self.context.branch.base(entry):
            return None
        return self.changes.main(entry, now)

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        """Charge the time to ``confirm_budget``. Whatever keeps the work from being done is raised as ``NoRace``."""
        left_s = self.context.settings.confirm_budget - self._spent_s[0]
        if left_s <= 0:
            raise NoTime(_SPENT)
        began = clock.real_now()
        self._deadline = began + left_s
        try:
            with self.time_limit.paused(left_s):
                self._waiting()
                yield
        except _OutOfTime:
            self.close()
            raise NoTime(_SPENT) from None
        except GitError as error:
            raise NoRace(f"git failed: {error}") from None
        finally:
            self._deadline = math.inf
            self._spent_s[0] += clock.real_now() - began

    @contextlib.contextmanager
    def in_helpers(self, name: str, load: Load, processes: int) -> Iterator[None]:
        with real_files.in_reach(), self.spending(), self.room.taken(name, load, processes):
            yield

    def _waiting(self) -> None:
        self.progress(self._deadline - clock.real_now())
        if clock.real_now() > self._deadline:
            raise _OutOfTime
