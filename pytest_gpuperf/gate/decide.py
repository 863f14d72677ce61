"""The one order in which a verdict is reached. Live runs, ``compare`` and ``record`` all ask here."""

from collections.abc import Callable

from .evidence import Case, Evidence, Step
from .judgement import REASONS, Judgement
from .rules import (
    allowed,
    budget,
    comparable,
    graph_breaks,
    inherited,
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
Amendment = Callable[[Case, Evidence, Judgement], Step]

BEFORE_TIME: tuple[Rule, ...] = (spoiled.decide, budget.decide, versus.decide, comparable.decide)
ON_TIME: tuple[Rule, ...] = (
    stored.decide,
    same_inputs.decide,
    raced.against_commit,
    second_look.decide,
    raced.against_entry,
    rerun.decide,
)
AFTER_TIME: tuple[Amendment, ...] = (
    unseen.amend,
    second_look.explain,
    graph_breaks.explain,
    second_look.say_limit,
    allowed.amend,
    inherited.amend,
    allowed.amend,  # Again, for what a branch adds to a slow main.
    unseen.amend_excuse,
    memory.amend,
    launch_time.amend,
)
LAST: tuple[Amendment, ...] = (allowed.admit, inherited.admit, allowed.explain)


def decide(case: Case, evidence: Evidence) -> Step:
    """Return the verdict, or the next evidence to gather before asking again. The first rule that answers wins."""
    rule, step = next((rule, step) for rule in BEFORE_TIME + ON_TIME if (step := rule(case, evidence)))
    step = out_of_time.instead_of(step, case, evidence)
    for amend in AFTER_TIME + LAST if rule in ON_TIME else LAST:
        if isinstance(step, Judgement):
            step = out_of_time.instead_of(amend(case, evidence, step), case, evidence)
    return step
