"""The whole verdict. Live runs, ``compare`` and ``record`` all ask here.

A benchmark has separate findings, and none changes another. Allowances and a slow main are applied once, at the end.
The verdict is that of the worst finding.
"""

from ..notes import note
from ..records import Finding
from . import causes, differences, findings, reasons, waivers
from .case import Case, Lab
from .judgement import Judgement
from .witnesses import Witnesses


def judge(case: Case, lab: Lab) -> Judgement:
    if case.environment:
        lab.notes.append(note("environment-changed", f"since the baseline: {', '.join(case.environment.values())}"))
    witnesses = Witnesses(case, lab)
    timed = [] if findings.unreliable(lab) else _timed(case, lab, witnesses)
    if unreliable := findings.unreliable(lab):  # A later pass can show it too.
        timed = [unreliable]
    found = [each for each in (*timed, *_counted(case, lab, witnesses)) if each]
    waived = tuple(waivers.apply(case, lab, each) for each in found)
    return Judgement(waived, causes.explain(case, lab, witnesses.race, waived[0]))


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


def _counted(case: Case, lab: Lab, witnesses: Witnesses) -> list[Finding | None]:
    if case.min_speedup or differences.finding(case):
        return []
    return [findings.work(case, lab), findings.memory(case, lab, witnesses.race)]
