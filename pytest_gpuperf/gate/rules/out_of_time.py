"""``confirm_budget``: once it is spent, whatever still needs evidence is left undecided, by name."""

from dataclasses import replace

from ..evidence import Case, Evidence, Step, WantMain, WantVersus
from ..judgement import Judgement, reason
from . import stored

OUT_OF_TIME = reason("out-of-time", "inconclusive", "It needed more evidence, and `confirm_budget` was spent")


def instead_of(want: Step, case: Case, evidence: Evidence) -> Step:
    """The turns of ``versus`` are the measurement itself."""
    if isinstance(want, (Judgement, WantVersus, WantMain)) or not evidence.out_of_time:
        return want
    found = Judgement(OUT_OF_TIME)
    if case.entry:
        found = stored.judge(case.entry, evidence.passes, case.settings.tolerance, evidence.launches)
    return replace(found, reason=OUT_OF_TIME, detail="not confirmed, because confirm_budget is spent")
