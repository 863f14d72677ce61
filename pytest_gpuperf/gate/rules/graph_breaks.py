"""A graph break that the old code did not have is the likeliest cause of a compiled function's slowdown."""

from dataclasses import replace

from ..evidence import Case, Evidence
from ..judgement import Judgement


def explain(case: Case, evidence: Evidence, judgement: Judgement) -> Judgement:
    baseline = case.entry.baseline if case.entry and case.entry.baseline.compile_s else None
    if judgement.verdict != "slower" or not (baseline or evidence.heats):
        return judgement
    old = {
        *(baseline.graph_breaks if baseline else ()),
        *(each for heat in evidence.heats for each in heat.old_graph_breaks),
    }
    new = [f"new graph break: {each}" for each in evidence.graph_breaks if each not in old]
    return replace(judgement, cause="; ".join(filter(None, (*new[:2], judgement.cause))))
