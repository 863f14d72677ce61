"""``versus=``: two functions of one test, timed in turns and gated on their ratio."""

from __future__ import annotations

from ..gate import paired, screen
from ..gate.judgement import Judgement
from ..timing import turns
from ..timing.sampler import Sampler

BUDGET_S = 2.0


def compare(ours: Sampler, theirs: Sampler, min_speedup: float) -> Judgement:
    __tracebackhide__ = True
    limit = 1 / min_speedup

    def done(rounds: list[paired.Round], elapsed: float) -> bool:
        if not paired.enough(rounds, elapsed):
            return False
        found = paired.estimate(rounds)
        return found.high <= limit or found.low > limit or elapsed >= BUDGET_S

    found = paired.estimate(turns.take_rounds(theirs.turn, ours.turn, done))
    if spoilers := tuple(note for note in theirs.timer.notes(found.old_s) if note.spoils):
        return screen.spoiled(spoilers).adding("that is the versus function")
    reason = "speedup-met" if found.high <= limit else "speedup-missed" if found.low > limit else "speedup-undecided"
    speedups = f"{1 / found.ratio:.2f}x as fast as versus ({1 / found.high:.2f} to {1 / found.low:.2f})"
    detail = f"{speedups}, needs {min_speedup:g}x"
    return Judgement(reason, detail, found.old_s, found.new_s, (found.low, found.high))
