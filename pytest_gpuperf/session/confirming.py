"""The means of confirming a verdict that a whole run shares: other processes, and the time that they may take."""

import contextlib
import math
from collections.abc import Iterator

from .. import clock
from ..errors import NoRace
from ..gate.case import Main
from ..lab.racer import Racer
from ..lab.remeasure import Remeasurer
from ..lab.starting import Starter
from ..provenance.git import GitError
from ..records import AnyEntry, Sources
from .changes import Changes
from .context import Context
from .helper import conditions, seeds
from .helper.origin import origin
from .progress import Progress

__tracebackhide__ = True
_NO_GIT = "this is not a git repository; in a clone, even a shallow one, it would be raced against the old code"
_SPENT = "confirm_budget is spent; raise it"


class _OutOfTime(Exception):
    """Not a ``NoRace``, after which helpers are still waited for."""


class Confirming:
    def __init__(self, context: Context, changes: Changes, test_files: set[str]) -> None:
        self.context = context
        self.changes = changes
        self.progress = Progress(context.config)
        self.quickest_probe_s = math.inf
        """The least that the probe of the interpreter has taken, which is the machine at its calmest."""
        self.seeds = seeds.Noting(context.device.torch)
        self.compiles = conditions.Compiles()
        context.config.pluginmanager.register(self.seeds)
        context.config.pluginmanager.register(self.compiles)
        self._starter = Starter(origin(context, test_files, self.seeds), self._waiting)
        self.remeasurer = Remeasurer(self._starter)
        self._racer = None
        if context.repo and changes.finder:
            self._racer = Racer(context.repo, changes.finder, changes.guards, self._starter)
        self._left_s = context.settings.confirm_budget or math.inf
        self._deadline = math.inf

    def prepare(self) -> None:
        """Where a race is certain, its processes can start while tests are collected."""
        if self._racer and self.context.settings.confirm == "race":
            self._starter.prepare()

    def close(self) -> None:
        self._starter.close()

    @property
    def racer(self) -> Racer:
        if self._racer is None:
            raise NoRace("git failed" if self.context.git_error else _NO_GIT)
        return self._racer

    def opponent(self, commit: str | None, entry: AnyEntry | None, now: Sources | None) -> str:
        """That commit, or else the one that holds the entry's code."""
        racer = self.racer
        if now is None:
            raise NoRace("git failed")
        if commit:
            return commit
        assert entry is not None
        return racer.opponent(entry.baseline, now)

    def main(self, entry: AnyEntry | None, now: Sources | None) -> Main | None:
        """None unless this is a branch."""
        if self.context.update or not self.context.branch.base(entry):
            return None
        return self.changes.main(entry, now)

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        """Charge the time to ``confirm_budget``. Whatever keeps the work from being done is raised as ``NoRace``."""
        if self._left_s <= 0:
            raise NoRace(_SPENT)
        began = clock.real_now()
        self._deadline = began + self._left_s
        try:
            yield
        except _OutOfTime:
            self._starter.close()
            raise NoRace(_SPENT) from None
        except GitError as error:
            raise NoRace(f"git failed: {error}") from None
        finally:
            self._deadline = math.inf
            self._left_s -= clock.real_now() - began

    def _waiting(self) -> None:
        self.progress()
        if clock.real_now() > self._deadline:
            raise _OutOfTime
