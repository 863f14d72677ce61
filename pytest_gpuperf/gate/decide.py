"""The one order in which a verdict is reached. Live runs, ``compare`` and ``record`` all ask here."""

from collections.abc import Callable

from .evidence import Case, Evidence, Step
from .judgement import REASONS, Judgement
from .rules import budget, comparable, launch_time, memory, raced, rerun, second_look, spoiled, stored, versus

__all__ = ["REASONS", "decide"]
Rule = Callable[[Case, Evidence], Step | None]

BEFORE_TIME: tuple[Rule, ...] = (spoiled.decide, budget.decide, versus.decide, comparable.decide)
ON_TIME: tuple[Rule, ...] = (raced.against_commit, stored.decide, second_look.decide, raced.against_entry, rerun.decide)
AFTER_TIME: tuple[Callable[[Case, Evidence, Judgement], Step], ...] = (
    second_look.explain,
    second_look.say_limit,
    memory.amend,
    launch_time.amend,
    comparable.amend,
)


def decide(case: Case, evidence: Evidence) -> Step:
    """Return the verdict, or the next evidence to gather before asking again. The first rule that answers wins."""
    rule, step = next((rule, step) for rule in BEFORE_TIME + ON_TIME if (step := rule(case, evidence)))
    for amend in AFTER_TIME if rule in ON_TIME else ():
        if isinstance(step, Judgement):
            step = amend(case, evidence, step)
    return step
