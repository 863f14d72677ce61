"""A branch answers for its own change. What main had done before is said, and fails only main."""

from dataclasses import replace

from ... import units
from ...records import Entry
from .. import grants, noise, outside
from ..evidence import Case, Evidence, Main, Step, WantHeat, WantMain
from ..judgement import Judgement, reason
from . import comparable, raced, rerun

INHERITED = reason(
    "inherited", "slower", "Main was already that slow, or `incomparable`, so the branch does not fail for it"
)


def amend(case: Case, evidence: Evidence, judgement: Judgement) -> Step:
    if not (case.on_branch and (entry := case.entry)):
        return judgement
    level, total, allowed = entry.lapse.ratio if entry.lapse else None, judgement.ratio, 1 + case.settings.tolerance
    if not (judgement.is_failing and total):
        is_open = level and judgement.verdict == "inconclusive"
        return judgement.adding(_already(case, entry, None, level) if level and is_open else "")
    if (main := evidence.main) is None:
        return WantMain()
    if not (level or main.moved):
        return judgement
    inherited = replace(judgement, reason=INHERITED, main_ratio=total).adding(_already(case, entry, main, total))

    # Both sides of a race with main share the environment, which the branch may have changed.
    is_in_code = judgement.reason == raced.LOST or (
        main.moved and judgement.reason != rerun.OUTSIDE_GIT and not outside.changes(case)
    )
    if main.same_files and is_in_code:
        return inherited
    if not is_in_code and not (level and total <= level * (allowed + noise.estimate(entry, evidence.passes).allowance)):
        return _on_top(case, entry, main, judgement, level)
    if main.same_files:
        return inherited

    if evidence.no_main_race or evidence.out_of_time or case.settings.confirm in ("rerun", "off"):
        mains = [each for each in grants.unused(case.grants, entry) if each.of_main]
        if judgement.least_ratio <= max((level or 1) * allowed, grants.bound(mains)):
            return inherited
        return _on_top(case, entry, main, judgement, level).adding("" if level else "main has changed it too")
    heats, plan = evidence.main_heats, raced.plan_for(case, evidence)
    if not (own := raced.judge(heats, case.settings.tolerance, plan)):
        return WantHeat(len(heats) % plan.most, together=plan.least if heats else 0, main=True)
    own = raced.beyond_bias(case, evidence, own, entry.anchor.launches)
    if (before := total / (own.ratio or 1)) <= allowed:
        return judgement
    if own.verdict == "slower":
        return _on_top(case, entry, main, judgement, before)
    adds = (own.ratio or 1) > 1 + case.settings.tolerance / 4
    if level and adds and before <= level * allowed < judgement.least_ratio:
        text = f"small slowdowns have added {units.change(total / level)} to that"
        return judgement.adding(f"{_already(case, entry, main, level)}, and {text}")
    why = own.reason if own.verdict == "inconclusive" else INHERITED
    return replace(_on_top(case, entry, main, judgement, before), reason=why)


def admit(case: Case, evidence: Evidence, judgement: Judgement) -> Judgement:
    lapse = case.entry.lapse if case.entry and case.on_branch and judgement.reason == comparable.CHANGED else None
    if not (lapse and lapse.workload) or comparable.differences(lapse.workload, case.workload):
        return judgement
    why = INHERITED._replace(verdict="incomparable")
    return replace(judgement, reason=why).adding(f"main has been so since {str(lapse.since)[:7]}")


def _on_top(case: Case, entry: Entry, main: Main, judgement: Judgement, before: float | None) -> Judgement:
    if not (before and judgement.ratio):
        return judgement
    text = f"{_already(case, entry, main, before)}, and this change adds {units.change(judgement.ratio / before)}"
    return replace(judgement, main_ratio=before).adding(text)


def _already(case: Case, entry: Entry, main: Main | None, ratio: float) -> str:
    since = entry.lapse.since[:7] if entry.lapse and entry.lapse.since else main and main.since
    approved = grants.reasons(each for each in grants.unused(case.grants, entry) if each.of_main and each.up_to)
    return (
        f"main is already {units.change(ratio)}" + f" since {since}" * bool(since) + f" ({approved})" * bool(approved)
    )
