"""A race cannot clear what both of its sides share, such as a new version of a dependency. Stored numbers must."""

from dataclasses import replace

from ... import stats
from ...notes import note
from .. import device_noise, noise, outside
from ..evidence import Case, Evidence, Step, WantPass
from ..judgement import Judgement, reason
from . import raced, rerun, stored

UNSEEN = reason(
    "race-blind", "inconclusive", "A dependency or another thing that no race could compare may have slowed it"
)
ADVICE = "race_python would race the old environment"


def amend(case: Case, evidence: Evidence, judgement: Judgement) -> Step:
    """Also names the versions that changed, whatever the verdict."""
    heats, entry = evidence.heats, case.entry
    old = entry.anchor.all_versions if entry else (heats[-1].old_versions if heats else None) or {}
    named = list(outside.versions(old, case.versions).values())
    shared = [heat.blind for heat in heats if heat.blind][-1:]
    unseen = outside.changes(case, heats)
    if (unseen or shared) and judgement.verdict != "slower":
        if not isinstance(step := _by_stored_numbers(case, evidence, judgement), Judgement):
            return step
        is_version = any(each != outside.OPTIONS for each in unseen)
        advise = step.reason == UNSEEN and is_version and not case.settings.race_python
        judgement = step.adding(ADVICE * advise)
    notes = [note("versions-changed", f"compared across versions: {', '.join(named)}")] if named else []
    notes += [note("race-blind", f"a race cannot see this: {why}") for why in (*shared, *unseen) if why not in named]
    return replace(judgement, detail="; ".join(filter(None, (outside.shortened(named), judgement.detail)))).adding(
        "", *notes
    )


def _by_stored_numbers(case: Case, evidence: Evidence, judgement: Judgement) -> Step:
    entry, passes, tolerance = case.entry, evidence.passes, case.settings.tolerance
    if entry is None or judgement.reason not in (raced.LEVEL, raced.WON, stored.WITHIN_TOLERANCE, stored.WITHIN_NOISE):
        return judgement
    if device_noise.is_device_time(entry.anchor, *passes):
        found = stored.judge(entry, passes, tolerance, evidence.launches)
        is_clear = found.verdict in ("unchanged", "faster")
    else:
        if len(passes) < rerun.PASSES and case.settings.confirm != "off" and not case.exact_calls:
            return WantPass()
        found = stored.judge(entry, passes, tolerance)
        # A baseline from a slow minute must not hide it either.
        ratios = [noise.ratio_at_worst(entry, passes, reading) for reading in passes]
        is_clear = found.verdict in ("unchanged", "faster") and stats.median(ratios) <= 1 + tolerance
        if is_clear and found.verdict == "unchanged" and stats.median(ratios) < 1 / (1 + 3 * tolerance):
            return replace(found, reason=UNSEEN, detail="its baseline seems to be from a slow minute")
    if is_clear:
        return judgement
    hidden = "the machine is faster than at the baseline, which could hide a regression" * (
        found.verdict == "unchanged"
    )
    return replace(found, reason=UNSEEN, detail=hidden or found.detail, notes=judgement.notes)
