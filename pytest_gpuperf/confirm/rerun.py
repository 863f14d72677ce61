"""More passes in the test's own process, for when there is nothing to race against."""

from __future__ import annotations

from ..gate import noise, screen, stored
from ..gate.judgement import Judgement
from ..records import Entry, Reading
from ..timing import clock
from ..timing.sampler import Pass, Sampler

PASSES = 3
PAUSES_S = (0.5, 1.0)
"""Before a noisy benchmark fails, it gets a further pass after each of these, in case the machine recovers."""


class Rerun:
    """The passes of one measurement. They are taken inside the fixture call, so autocast and no_grad still hold."""

    def __init__(self, sampler: Sampler, first: Pass, *, allowed: bool, sparing: bool) -> None:
        self.sampler, self._allowed, self._sparing = sampler, allowed, sparing
        self.readings: list[Reading] = [first.reading]
        self._spoiled: Judgement | None = None

    def _another(self, up_to: int, pause_s: float = 0.0) -> bool:
        __tracebackhide__ = True
        if not self._allowed or self._spoiled or len(self.readings) >= up_to:
            return False
        if pause_s:
            clock.sleep(pause_s)
        self.sampler.timer.device.wake()
        taken = self.sampler.take_pass()
        self.readings.append(taken.reading)
        if any(note.spoils for note in taken.notes):
            self._spoiled = screen.spoiled(taken.notes)
        return True

    def against_budget(self, budget_s: float) -> Judgement:
        __tracebackhide__ = True
        while (judgement := stored.judge_budget(self.readings, budget_s)).verdict == "slower" and self._another(PASSES):
            pass
        return self._spoiled or judgement

    def against_entry(self, entry: Entry, tolerance: float) -> Judgement:
        __tracebackhide__ = True
        judgement = stored.judge(entry, self.readings, tolerance)
        while (judgement.verdict == "slower" if self._sparing else judgement.reason != "steady") and self._another(
            PASSES
        ):
            judgement = stored.judge(entry, self.readings, tolerance)
        for extra, pause_s in enumerate(PAUSES_S, 1):
            if (
                judgement.verdict == "slower"
                and self._close(entry, tolerance)
                and self._another(PASSES + extra, pause_s)
            ):
                judgement = stored.judge(entry, self.readings, tolerance)
        if len(self.readings) > 1:
            judgement = judgement.adding(f"by rerun, {len(self.readings)} passes")
        return self._spoiled or judgement

    def _close(self, entry: Entry, tolerance: float) -> bool:
        return noise.estimate(entry, self.readings).follows_machine and (
            stored.judge(entry, self.readings, tolerance + 1.0).verdict != "slower"
        )
