"""``budget``: an absolute limit, which needs no baseline and excuses no regression."""

from ... import units
from ..evidence import Case, Evidence, Step, WantPass
from ..judgement import Judgement, reason
from .rerun import PASSES

OVER = reason("over-budget", "slower", "Every pass was over the budget")
WITHIN = reason("within-budget", "unchanged", "There is no baseline, and the budget is met")


def decide(case: Case, evidence: Evidence) -> Step | None:
    if (budget_s := case.settings.budget) is None:
        return None
    if (best := min(reading.median_s for reading in evidence.passes)) > budget_s:
        if case.settings.confirm != "off" and len(evidence.passes) < PASSES:
            return WantPass()
        return Judgement(OVER, f"over its budget of {units.seconds(budget_s)}", new_s=best)
    if case.entry or case.against or case.min_speedup:
        return None
    return Judgement(WITHIN, f"within its budget of {units.seconds(budget_s)}", new_s=best)
