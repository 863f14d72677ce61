"""A race cannot clear what both of its sides share, such as a new version of a dependency. Stored numbers must."""

from dataclasses import replace

from ... import stats, units
from ...notes import note
from ...records import EXCUSED, Entry
from .. import device_noise, noise, outside
from ..evidence import Case, Evidence, Step, WantPass
from ..judgement import Judgement, reason
from . import allowed, raced, rerun, stored

UNSEEN = reason(
    "race-blind", "inconclusive", "A dependency or another thing that no race could compare may have slowed it"
)
ADVICE = "race_python would race the old environment"
_CLEARED_OR_CLOSE = (raced.LEVEL, raced.WON, stored.WITHIN_TOLERANCE, stored.WITHIN_NOISE)


def amend(case: Case, evidence: Evidence, judgement: Judgement) -> Step:
    """Also names the versions that changed, whatever the verdict."""
    heats, entry = evidence.heats, case.entry
    old = entry.baseline.all_versions if entry else (heats[-1].old_versions if heats else None) or {}
    named = list(outside.versions(old, case.versions).values())
    shared = [heat.blind for heat in heats if heat.blind][-1:]
    unseen = outside.changes(case, heats)
    if entry and (unseen or shared) and judgement.reason in _CLEARED_OR_CLOSE:
        if not isinstance(step := _doubt(case, entry, evidence, case.settings.tolerance) or judgement, Judgement):
            return step
        judgement = replace(step, notes=judgement.notes).adding(_advice(case, evidence) * (step.reason == UNSEEN))
    notes = [note("versions-changed", f"compared across versions: {', '.join(named)}")] if named else []
    notes += [note("race-blind", f"a race cannot see this: {why}") for why in (*shared, *unseen) if why not in named]
    return replace(judgement, detail="; ".join(filter(None, (outside.shortened(named), judgement.detail)))).adding(
        "", *notes
    )


def amend_excuse(case: Case, evidence: Evidence, judgement: Judgement) -> Step:
    """A lost race that is allowed or inherited has cleared no more than one that was level."""
    heats, entry, ratio = evidence.heats, case.entry, judgement.ratio
    is_excused_race = judgement.reason.code in EXCUSED and judgement.interval
    if not (entry and ratio and is_excused_race and (outside.changes(case, heats) or any(h.blind for h in heats))):
        return judgement
    most = allowed.bound(case, judgement) if judgement.reason == allowed.ALLOWED else 1.0
    step = _doubt(case, outside.slowed(entry, ratio), evidence, max(case.settings.tolerance, most / ratio - 1))
    if not isinstance(step, Judgement):
        return step or judgement
    text = f"that is for the race's {units.change(ratio)}, and stored numbers do not clear the rest"
    doubted = replace(judgement, reason=UNSEEN, old_s=entry.baseline.median_s, new_s=step.new_s, interval=None)
    return doubted.adding(text).adding(_advice(case, evidence))


def _advice(case: Case, evidence: Evidence) -> str:
    is_version = any(each != outside.OPTIONS for each in outside.changes(case, evidence.heats))
    return ADVICE * (is_version and not case.settings.race_python)


def _doubt(case: Case, entry: Entry, evidence: Evidence, tolerance: float) -> Step | None:
    """None if stored numbers clear it."""
    passes = evidence.passes
    if device_noise.is_device_time(entry.baseline, *passes):
        found = stored.judge(entry, passes, tolerance, evidence.launches)
        is_clear = found.verdict in ("unchanged", "faster")
    else:
        if len(passes) < rerun.PASSES and case.settings.confirm != "off" and not case.exact_calls:
            return WantPass()
        found = stored.judge(entry, passes, tolerance)
        # A baseline from a slow minute must not hide it either.
        ratios = [noise.ratio_at_worst(entry, passes, reading) for reading in passes]
        is_clear = found.verdict in ("unchanged", "faster") and stats.median(ratios) <= 1 + tolerance
        if is_clear and found.verdict == "unchanged" and (found.ratio or 1) < 1 / (1 + 3 * tolerance):
            return replace(found, reason=UNSEEN, detail="its baseline seems to be from a slow minute")
    if is_clear:
        return None
    hidden = "the machine is faster than at the baseline, which could hide a regression" * (
        found.verdict == "unchanged"
    )
    return replace(found, reason=UNSEEN, detail=hidden or found.detail)
