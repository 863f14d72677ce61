"""The one order in which a verdict is reached. Live runs, ``compare`` and ``record`` all ask here."""

from collections.abc import Callable

from .evidence import Case, Evidence, Step
from .judgement import REASONS, Judgement
from .rules import (
    budget,
    comparable,
    launch_time,
    memory,
    out_of_time,
    raced,
    rerun,
    same_inputs,
    second_look,
    spoiled,
    stored,
    unseen,
    versus,
)

__all__ = ["REASONS", "decide"]
Rule = Callable[[Case, Evidence], Step | None]

BEFORE_TIME: tuple[Rule, ...] = (spoiled.decide, budget.decide, versus.decide, comparable.decide)
ON_TIME: tuple[Rule, ...] = (
    stored.decide,
    same_inputs.decide,
    raced.against_commit,
    second_look.decide,
    raced.against_entry,
    rerun.decide,
)
AFTER_TIME: tuple[Callable[[Case, Evidence, Judgement], Step], ...] = (
    unseen.amend,
    second_look.explain,
    second_look.say_limit,
    memory.amend,
    launch_time.amend,
)


def decide(case: Case, evidence: Evidence) -> Step:
    """Return the verdict, or the next evidence to gather before asking again. The first rule that answers wins."""
    rule, step = next((rule, step) for rule in BEFORE_TIME + ON_TIME if (step := rule(case, evidence)))
    step = out_of_time.instead_of(step, case, evidence)
    for amend in AFTER_TIME if rule in ON_TIME else ():
        if isinstance(step, Judgement):
            step = out_of_time.instead_of(amend(case, evidence, step), case, evidence)
    return step
