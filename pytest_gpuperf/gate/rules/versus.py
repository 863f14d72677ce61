"""``versus=``: two functions of one test, timed in turns and gated on their ratio."""

from collections.abc import Sequence

from .. import paired
from ..evidence import Case, Evidence, Step, WantVersus
from ..judgement import Judgement, reason

MET = reason("speedup-met", "unchanged", "At least `min_speedup` times as fast as `versus`")
MISSED = reason("speedup-missed", "slower", "Less than `min_speedup` times as fast as `versus`")
UNDECIDED = reason("speedup-undecided", "inconclusive", "The interval of the speedup includes `min_speedup`")
BUDGET_S = 2.0


def is_over(rounds: Sequence[paired.Round], elapsed: float, min_speedup: float) -> bool:
    return paired.enough(rounds, elapsed) and (elapsed >= BUDGET_S or _judge(rounds, min_speedup).reason != UNDECIDED)


def decide(case: Case, evidence: Evidence) -> Step | None:
    if case.min_speedup is None:
        return None
    return _judge(evidence.versus, case.min_speedup) if evidence.versus else WantVersus(case.min_speedup)


def _judge(rounds: Sequence[paired.Round], min_speedup: float) -> Judgement:
    found, limit = paired.estimate(rounds), 1 / min_speedup
    speedups = f"{1 / found.ratio:.2f}x as fast as versus ({1 / found.high:.2f} to {1 / found.low:.2f})"
    why = MET if found.high <= limit else MISSED if found.low > limit else UNDECIDED
    return Judgement(why, f"{speedups}, needs {min_speedup:g}x", found.old_s, found.new_s, (found.low, found.high))
