"""The whole verdict. Live runs, ``compare`` and ``record`` all ask here.

A benchmark has separate findings, and none changes another. Allowances and a slow main are applied once, at the end.
The verdict is that of the worst finding.
"""

from typing import NamedTuple

from ..notes import note
from ..records import Finding
from ..work import Culprit
from . import causes, culprits, differences, findings, outputs, reasons, waivers, work
from .case import Case, CountCase, CountLab, Lab, Outputs
from .judgement import Judgement
from .witnesses import Witnesses, is_worth_racing


class Counted(NamedTuple):
    case: CountCase
    lab: CountLab


def judge(case: Case, lab: Lab, counted: Counted | None = None) -> Judgement:
    """A benchmark that was timed. Counts that cannot be compared leave it to its time."""
    if case.environment:
        lab.notes.append(note("environment-changed", f"since the baseline: {', '.join(case.environment.values())}"))
    held = work.hold(*counted) if counted else work.Held()
    lab.notes += work.why_not_compared(held)
    witnesses = Witnesses(case, lab, has_more_work=held.has_more_work)
    timed = [] if findings.unreliable(lab.notes) else _timed(case, lab, witnesses)
    if unreliable := findings.unreliable(lab.notes):  # A later pass can show it too.
        timed = [unreliable]
    found = [waivers.apply(case, lab, each) for each in (*timed, *_exact(case, lab, witnesses)) if each]
    cause = causes.explain(case, lab, witnesses.race, found[0])
    lines: tuple[Culprit, ...] = ()
    if counted:
        found += [waivers.of_counts(*counted, each, held) for each in work.beside_time(held, found, lab.passes[0])]
        lines = culprits.name(held.sides or work.of_a_lost_race(counted.lab, witnesses.race, found[0]), found)
    found[0], notes = outputs.held(found[0], _outputs(case, lab, witnesses, found[0]))
    lab.notes += notes
    return Judgement(found, cause, lines)


def _outputs(case: Case, lab: Lab, witnesses: Witnesses, timed: Finding) -> Outputs | None:
    """They are compared for whoever names a commit, and for any gain that an edit has brought."""
    commit = witnesses.race.commit if witnesses.race else None
    is_a_gain = timed.verdict == "faster" and is_worth_racing(case)
    return lab.outputs(commit) if is_a_gain or (case.is_named and commit) else None


def judge_counts(case: CountCase, lab: CountLab) -> Judgement:
    """A benchmark that was only counted."""
    held = work.hold(case, lab)
    found = [waivers.of_counts(case, lab, each, held) for each in held.findings]
    is_wanted = held.sides and not case.same_tree and (case.is_named or found[0].verdict == "faster")
    found[0], notes = outputs.held(found[0], lab.outputs(case.against) if is_wanted else None)
    return Judgement(found, "", culprits.name(held.sides, found), notes)


def _timed(case: Case, lab: Lab, witnesses: Witnesses) -> list[Finding | None]:
    if case.min_speedup:
        return [findings.speedup(case, lab), findings.budget(case, lab)]
    if case.settings.budget and not (case.entry or case.against):
        return [findings.budget(case, lab)]
    if not_comparable := differences.finding(case):
        return [not_comparable, findings.budget(case, lab)]
    time = reasons.finding(case, lab, witnesses, _hear(witnesses, case.limit))
    return [time, findings.launch(case, lab), findings.budget(case, lab)]


def _hear(witnesses: Witnesses, limit: float) -> reasons.Heard | None:
    """The first witness whose interval lies on one side of the limit settles it."""
    for name, witness in witnesses.in_order():
        estimate = witness()
        if estimate and (verdict := estimate.verdict(limit)):
            return reasons.Heard(name, estimate, verdict)
    return None


def _exact(case: Case, lab: Lab, witnesses: Witnesses) -> list[Finding | None]:
    if case.min_speedup or differences.finding(case):
        return []
    return [findings.lost_work(case, lab), findings.memory(case, lab, witnesses.race)]
