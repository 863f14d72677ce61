"""When nothing that a test read has changed, a race would be its code against itself."""

from dataclasses import replace

from .. import device_noise, noise, outside
from ..evidence import Case, Evidence, Step, WantLook
from ..judgement import Judgement, reason
from . import rerun, second_look, stored

SAME = reason("same-inputs", "unchanged", "Nothing that it read has changed, and it is not slower beyond noise")
NOTHING = "nothing that it read differs"


def decide(case: Case, evidence: Evidence) -> Step | None:
    if not outside.race_is_pointless(case) or outside.changes(case):
        return None
    if case.entry is None:
        return Judgement(SAME, f"{NOTHING} from {case.against[:7]}") if case.against else None
    entry, first = case.entry, evidence.passes[:1]
    limit = outside.limit(case, noise.estimate(entry, evidence.passes))
    # As if it had been as calm as the baseline, so that one disturbed pass excuses nothing.
    calm = replace(entry.baseline, median_s=first[0].median_s, low_s=None, probes_s=first[0].probes_s)
    judgement = stored.judge(entry, first, limit)
    if_calm = stored.judge(entry, [calm], outside.limit(case, noise.estimate(entry, [entry.baseline])))
    if "slower" not in (judgement.verdict, if_calm.verdict):
        return _same(case, evidence)
    if device_noise.is_device_time(entry.baseline, *first) and (look := second_look.decide(case, evidence)):
        is_slower = isinstance(look, Judgement) and look.verdict == "slower"
        return look.adding(NOTHING) if isinstance(look, Judgement) and is_slower else look
    if not isinstance(step := rerun.judge(case, entry, evidence, limit), Judgement):
        return step
    if step.verdict != "slower":
        return _same(case, evidence)
    # Earlier tests can slow this process, and must not decide the verdict.
    if case.settings.confirm == "auto" and evidence.look is None:
        return WantLook()
    if (
        evidence.look
        and evidence.look.reading
        and stored.judge(entry, [*evidence.passes, evidence.look.reading], limit).verdict != "slower"
    ):
        return replace(judgement, reason=rerun.ONLY_HERE, detail=rerun.NOT_IN_A_FRESH_PROCESS)
    return replace(step, reason=rerun.OUTSIDE_GIT, detail=f"{NOTHING}, so the cause lies outside git: {rerun.CAUSES}")


def _same(case: Case, evidence: Evidence) -> Judgement:
    assert case.entry is not None
    found = stored.judge(case.entry, evidence.passes, case.settings.tolerance, evidence.launches)
    is_over = (found.new_s or 0.0) > (found.old_s or 0.0) * (1 + case.settings.tolerance)
    return replace(found, reason=SAME, detail=NOTHING + ", so this is taken for noise" * is_over)
