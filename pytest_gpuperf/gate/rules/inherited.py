"""A branch answers for its own change. What main had done before is said, and fails only main."""

from dataclasses import replace

from ... import units
from ...records import Entry
from .. import grants, noise, outside
from ..evidence import Case, Evidence, Main, Step, WantHeat, WantMain
from ..judgement import Judgement, reason
from . import comparable, raced, rerun

INHERITED = reason(
    "inherited", "slower", "Main was already that slow, `new` or `incomparable`, so the branch does not fail for it"
)


def amend(case: Case, evidence: Evidence, judgement: Judgement) -> Step:
    if not (case.on_branch and (entry := case.entry)):
        return judgement
    level, total, allowed = (
        entry.unapproved.ratio if entry.unapproved else None,
        judgement.ratio,
        1 + case.settings.tolerance,
    )
    if not (judgement.is_failing and total):
        is_open = level and judgement.verdict == "inconclusive"
        return judgement.adding(_already(case, entry, None, level) if level and is_open else "")
    if (main := evidence.main) is None:
        return WantMain()
    mains = grants.of_main(case.grants, entry, "up_to")
    by_race = judgement.reason == raced.LOST and outside.is_left_out(case, evidence.heats)
    if not (level or main.moved or mains or (by_race and main.left_baseline)):
        return judgement
    inherited = replace(judgement, reason=INHERITED, main_ratio=total).adding(_already(case, entry, main, total))

    # Both sides of a race with main share the environment, which the branch may have changed.
    is_in_code = by_race or (main.moved and judgement.reason != rerun.OUTSIDE_GIT and not outside.changes(case))
    on_top = (level or 1) * grants.bound([each for each in mains if not each.with_main])
    is_approved = mains and judgement.least_ratio <= max(on_top, grants.bound(mains))
    is_as_recorded = level and total <= level * (allowed + noise.estimate(entry, evidence.passes).allowance)
    if not (is_in_code or is_approved or is_as_recorded):
        return _on_top(case, entry, main, judgement, level)
    if main.same_files:
        return inherited

    if evidence.no_main_race or evidence.out_of_time or case.settings.confirm in ("rerun", "off"):
        if is_approved or judgement.least_ratio <= (level or 1) * allowed:
            return inherited
        return _on_top(case, entry, main, judgement, level).adding(
            "main has changed it too" * (main.moved and not level)
        )
    heats, plan = evidence.main_heats, raced.plan_for(case, evidence)
    if not (own := raced.judge(heats, case.settings.tolerance, plan)):
        return WantHeat(len(heats) % plan.most, together=plan.least if heats else 0, main=True)
    own = raced.beyond_bias(case, evidence, own, entry.baseline.launches)
    if (before := total / (own.ratio or 1)) <= allowed:
        return judgement
    if own.verdict == "slower":
        return _on_top(case, entry, main, judgement, before)
    adds = (own.ratio or 1) > 1 + case.settings.tolerance / 4
    if level and adds and before <= level * allowed < judgement.least_ratio:
        text = f"small slowdowns have added {units.change(total / level)} to that"
        return replace(judgement, main_ratio=level).adding(f"{_already(case, entry, main, level)}, and {text}")
    why = own.reason if own.verdict == "inconclusive" else INHERITED
    return replace(_on_top(case, entry, main, judgement, before), reason=why)


def admit(case: Case, evidence: Evidence, judgement: Judgement) -> Step:
    if case.on_branch and judgement.reason == comparable.NO_BASELINE:
        if (main := evidence.main) is None:
            return WantMain()
        if main.same_files and main.moved:
            why = INHERITED._replace(verdict="new")
            return replace(judgement, reason=why).adding(f"main has it too, and {main.since} is not recorded yet")
    unapproved = (
        case.entry.unapproved if case.entry and case.on_branch and judgement.reason == comparable.CHANGED else None
    )
    if not (unapproved and unapproved.workload) or comparable.differences(unapproved.workload, case.workload):
        return judgement
    why = INHERITED._replace(verdict="incomparable")
    return replace(judgement, reason=why).adding(f"main has been so since {str(unapproved.since)[:7]}")


def _on_top(case: Case, entry: Entry, main: Main, judgement: Judgement, before: float | None) -> Judgement:
    if not (before and judgement.ratio):
        return judgement
    text = f"{_already(case, entry, main, before)}, and this change adds {units.change(judgement.ratio / before)}"
    return replace(judgement, main_ratio=before).adding(text)


def _already(case: Case, entry: Entry, main: Main | None, ratio: float) -> str:
    since = entry.unapproved.since[:7] if entry.unapproved and entry.unapproved.since else main and main.since
    approved = grants.reasons(grants.of_main(case.grants, entry, "up_to"))
    return (
        f"main is already {units.change(ratio)}" + f" since {since}" * bool(since) + f" ({approved})" * bool(approved)
    )
