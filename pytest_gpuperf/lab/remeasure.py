"""Fresh processes that run the current code: they time a benchmark again, and trace it."""

import contextlib
from collections.abc import Iterator

from ..errors import NoRace
from ..gate.case import Enough, Traces
from ..records import Reading
from .helper import MAX_DEATHS, Helper
from .opening import Entrant, opened, refuse_unreliable
from .protocol import Pass, Passed, Trace, Traced
from .starting import Side, Starter


class Remeasurer:
    """Its processes serve the whole run. It raises ``NoRace`` when one cannot bear witness."""

    def __init__(self, starter: Starter) -> None:
        self._starter = starter
        self._helpers: dict[tuple[int, Side], Helper] = {}
        self._deaths: list[str] = []
        self.no_traces = ""
        """A trace that has killed one helper would kill the next."""

    @contextlib.contextmanager
    def opened(self, entrant: Entrant, number: int) -> Iterator["Opened"]:
        """Have the process of that number run the test as far as the measurement."""
        # One that only traces is to show the test run's very kernels. One that times is to be a second opinion on them.
        side = Side("the helper process", self._starter.origin.live, shares_tuning=not entrant.request.timed)
        helper = self.resident() if entrant.is_large else self._helper(number, side)
        try:
            with opened(entrant, [helper]):
                yield Opened(self, helper, entrant.timeout_s)
        except NoRace as error:
            if not helper.alive:
                self._deaths.append(str(error))
            raise

    def resident(self) -> Helper:
        """The one process that loads the current code's large fixtures. It is the new side of their races too."""
        return self._helper(0, Side("the current code", self._starter.origin.live, is_raced=True))

    def _helper(self, number: int, side: Side) -> Helper:
        if len(self._deaths) >= MAX_DEATHS:
            raise NoRace(self._deaths[-1])
        helper = self._helpers.get((number, side))
        if not (helper and helper.alive):
            helper = self._helpers[number, side] = Helper(self._starter, side)
        return helper


class Opened:
    def __init__(self, owner: Remeasurer, helper: Helper, timeout_s: float) -> None:
        self._owner = owner
        self._helper = helper
        self._timeout_s = timeout_s

    def passes(self, enough: Enough) -> list[Reading]:
        readings: list[Reading] = []
        while not (readings and enough(readings)):
            passed = self._helper.ask(Pass(), Passed, self._timeout_s)
            refuse_unreliable(self._helper, passed.unreliable)
            readings.append(passed.reading)
        return readings

    def trace(self) -> Traces:
        """A failure costs only the explanation, and not the passes before it."""
        if self._owner.no_traces:
            return Traces(failure=self._owner.no_traces)
        try:
            traced = self._helper.ask(Trace(), Traced, self._timeout_s)
        except NoRace as error:
            self._owner.no_traces = "" if self._helper.alive else str(error)
            return Traces(failure=str(error))
        return Traces(new=traced.launches, failure=traced.failure)
