"""The one helper that runs the current code: it times a benchmark again, and traces it."""

from ..gate.evidence import Look, NoRace
from .helper import MAX_DEATHS, Helper
from .protocol import Close, Closed, Pass, Passed, Ready, Trace, Traced
from .racer import Entrant
from .starting import Side, Starter


class Looker:
    def __init__(self, starter: Starter) -> None:
        self._starter = starter
        self._helper: Helper | None = None
        self._deaths: list[str] = []
        self._no_traces = ""

    def look(self, entrant: Entrant) -> Look:
        """Whatever fails, what was found before it is kept."""
        if len(self._deaths) >= MAX_DEATHS:
            return Look(failure=self._deaths[-1])
        found, timed = Look(), entrant.request.timed
        try:
            if not (self._helper and self._helper.alive):
                self._helper = Helper(self._starter, Side("the helper process", self._starter.origin.live))
            helper = self._helper
            try:
                entrant.check(helper, helper.ask(entrant.request, Ready, entrant.timeout_s))
                if timed:
                    passed = helper.ask(Pass(), Passed, entrant.timeout_s)
                    if passed.spoiled:
                        raise NoRace(f"{helper.label} cannot be timed: {passed.spoiled}")
                    found = Look(passed.reading)
                if not entrant.on_cpu:
                    found = self._traced(helper, found, entrant.timeout_s)
            finally:
                self._leave(helper, entrant.timeout_s)
        except NoRace as error:
            self._deaths += [str(error)] if not (self._helper and self._helper.alive) else []
            return found._replace(failure=str(error))
        return found

    def _traced(self, helper: Helper, found: Look, timeout_s: float) -> Look:
        if self._no_traces:
            return found._replace(failure=self._no_traces)
        try:
            traced = helper.ask(Trace(), Traced, timeout_s)
        except NoRace as error:
            self._no_traces = "" if helper.alive else str(error)  # One that kills the helper would do so again.
            return found._replace(failure=str(error))
        return found._replace(launches=traced.launches, failure=traced.failure)

    def _leave(self, helper: Helper, timeout_s: float) -> None:
        try:
            if helper.alive:
                helper.ask(Close(), Closed, timeout_s)
        except NoRace:
            helper.stop()
