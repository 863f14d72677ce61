"""Where a slowdown lies: in a new graph break, or in kernels or operators that are new or have grown."""

from ..records import Finding
from . import launches
from .case import Case, Lab
from .race import Race

MAX_GRAPH_BREAKS = 2


def explain(case: Case, lab: Lab, race: Race | None, timed: Finding) -> str:
    if timed.kind != "time" or timed.verdict != "slower" or not (timed.old and timed.new):
        return ""
    parts = [*_new_graph_breaks(case, race), _launches(case, lab, race, timed.old, timed.new)]
    return "; ".join(filter(None, parts))


def _new_graph_breaks(case: Case, race: Race | None) -> list[str]:
    known = [trial.old_graph_breaks for trial in race.trials] if race else []
    if case.entry and case.entry.baseline.compile_s:
        known.append(case.entry.baseline.graph_breaks)
    new = [each for each in case.graph_breaks if known and not any(each in old for old in known)]
    return [f"new graph break: {each}" for each in new[:MAX_GRAPH_BREAKS]]


def _launches(case: Case, lab: Lab, race: Race | None, old_s: float, new_s: float) -> str:
    recorded = case.entry.baseline.launches if case.entry else ()
    if recorded and lab.launches:
        return launches.explain(recorded, lab.launches, new_s - old_s)
    if not (race and race.estimate.ratio > case.limit):
        return "the baseline does not say what it launched" if lab.launches else ""
    traces = lab.traces(race.commit)
    if traces.failure:
        return f"no profile: {traces.failure}"
    if "clock" in lab.passes[0].probes_s:
        return launches.explain(traces.old, traces.new, new_s - old_s)
    return launches.explain_on_cpu(traces, race.old_s, race.old_s * race.estimate.ratio)
