"""Judging a race: the current code and an old commit, in pairs of fresh processes that take turns."""

from collections.abc import Sequence
from dataclasses import replace

from ... import units
from ...records import Entry, Launch
from .. import device_noise, launches, noise, outside, paired, pairs
from ..evidence import Case, Evidence, Heat, MissingTest, OtherWorkload, Step, Traces, WantHeat, WantTraces
from ..judgement import Judgement, reason
from . import comparable, rerun, stored

LEVEL = reason("race-level", "unchanged", "A race against the old commit shows that it is within the tolerance")
WON = reason(
    "race-won", "faster", "Faster than the old commit by more than the tolerance, and by more than processes differ"
)
LOST = reason(
    "race-lost", "slower", "Slower than the old commit by more than the tolerance, and by more than processes differ"
)
UNDECIDED = reason("race-undecided", "inconclusive", "The race's interval still includes the limit")
DISAGREE = reason("races-disagree", "inconclusive", "Pairs of processes differ by too much to tell")
NOT_IN_REF = reason("not-in-ref", "new", "The commit of `--gpuperf-against` has no such benchmark")


def against_commit(case: Case, evidence: Evidence) -> Step | None:
    if case.against is None:
        return None
    if case.settings.confirm in ("rerun", "off"):
        return Judgement(rerun.NO_RACE, f"not raced, because {case.why_not_raced}")
    if isinstance(error := evidence.no_race, (MissingTest, OtherWorkload)):
        return Judgement(NOT_IN_REF if isinstance(error, MissingTest) else comparable.CHANGED, f"not gated; {error}")
    return Judgement(rerun.NO_RACE, str(error)) if error else _race(case, evidence)


def against_entry(case: Case, evidence: Evidence) -> Step | None:
    if case.entry is None or case.settings.confirm == "rerun" or evidence.no_race or outside.race_is_pointless(case):
        return None
    step, tolerance = _race(case, evidence), case.settings.tolerance
    if not isinstance(step, Judgement):
        return step
    old_s = min(paired.estimate(heat.rounds).old_s for heat in evidence.heats)
    if overruled := _unseen_by_race(case, case.entry, evidence, step, old_s):
        return overruled
    # What slows both sides by no more than noise could explain fails nothing, and must still be seen.
    ratio = old_s / case.entry.baseline.median_s
    text = f"that commit is now {units.change(ratio)} on its baseline: a slow machine, or a cause outside git"
    return step.adding(text if ratio > 1 + tolerance + outside.MARGIN else "")


def _unseen_by_race(case: Case, entry: Entry, evidence: Evidence, race: Judgement, old_s: float) -> Step | None:
    """A race cannot see what slows both sides, so stored numbers that say `slower` than it does are heard out."""
    first, is_lost = evidence.passes[:1], race.reason == LOST
    held, expected = outside.slowed(entry, race.ratio or 1) if is_lost else entry, noise.estimate(entry, first)
    limit = outside.limit(case, expected)
    is_shared = old_s / entry.baseline.median_s > 1 + limit + expected.allowance
    if stored.judge(held, first, case.settings.tolerance).verdict != "slower" or (is_lost and not is_shared):
        return None
    if not isinstance(step := rerun.judge(case, held, evidence, limit), Judgement):
        if not (is_lost and evidence.out_of_time):
            return step
        step = stored.judge(held, evidence.passes, limit, evidence.launches)  # A lost race is never left undecided.
    if step.verdict != "slower":
        return None
    if is_shared:
        what = f"all but the race's {units.change(race.ratio or 1)}" if is_lost else "the cause"
        detail = (
            f"the baseline's own commit {evidence.heats[0].commit[:7]} now takes {units.seconds(old_s)} too, so "
            f"{what} lies outside git" + f": {rerun.CAUSES}" * (not outside.changes(case))
        )
        return Judgement(rerun.OUTSIDE_GIT, detail, entry.baseline.median_s, step.new_s, cause=race.cause)
    if race.verdict == "inconclusive":
        return step  # The old commit is as fast as ever, and stored numbers settle what the race could not.
    if expected.follows_machine > 0.5:
        return replace(step, reason=rerun.ONLY_HERE, detail=rerun.NOT_IN_A_FRESH_PROCESS)
    return step.adding(rerun.NOT_IN_A_FRESH_PROCESS)


def _race(case: Case, evidence: Evidence) -> Step:
    heats, plan = evidence.heats, plan_for(case, evidence)
    if not (judgement := judge(heats, case.settings.tolerance, plan)):
        return WantHeat(len(heats) % plan.most, together=plan.least if heats else 0)
    traced = case.entry.baseline.launches if case.entry else ()
    looked = evidence.look.launches if evidence.look else ()
    traces = Traces(traced, looked) if traced and looked else evidence.traces
    old_s, change_s = judgement.old_s or 0.0, (judgement.new_s or 0.0) - (judgement.old_s or 0.0)
    if judgement.verdict == "slower":
        if traces is None and not evidence.out_of_time:
            return WantTraces()
        traces = traces or Traces(failure="confirm_budget is spent")
        if "clock" in evidence.passes[0].probes_s:
            cause = launches.explain(traces.old, traces.new, change_s)
        else:
            cause = launches.explain_on_cpu(traces, old_s, old_s + change_s)
        judgement = replace(judgement, cause=f"no profile: {traces.failure}" if traces.failure else cause)
    judgement = beyond_bias(case, evidence, judgement, (traces.old if traces else ()) or traced)
    return judgement.adding(f"raced against {heats[0].commit[:7]}")


def plan_for(case: Case, evidence: Evidence) -> pairs.Plan:
    if device_noise.is_device_time(evidence.passes[0]):
        return pairs.ON_DEVICE
    return pairs.THREADED if (case.workload.threads or 1) > 1 else pairs.ON_HOST


def beyond_bias(case: Case, evidence: Evidence, race: Judgement, traced: Sequence[Launch]) -> Judgement:
    """A change of device time counts only if it is larger than a process's own bias."""
    if race.reason not in (LOST, WON) or not device_noise.is_device_time(evidence.passes[0]):
        return race
    assert race.old_s and race.new_s
    count = launches.count(traced or evidence.launches or ()) or device_noise.most_launches(race.old_s, evidence.host_s)
    if abs(race.new_s - race.old_s) > (fixed_s := device_noise.fixed_s(case.workload, count)):
        return race
    detail = f"processes differ by up to {units.seconds(fixed_s)}"
    return replace(race, reason=stored.TOO_SMALL if race.reason == LOST else LEVEL, detail=detail)


def judge(heats: Sequence[Heat], tolerance: float, plan: pairs.Plan) -> Judgement | None:
    """Return None while another heat could settle it."""
    if not heats or not (outcome := pairs.outcome(found := pairs.estimate(heats), tolerance, plan)):
        return None
    spread = ", ".join(f"{ratio - 1:+.0%}" for ratio in found.by_pair)
    why, detail = {
        "level": (LEVEL, ""),
        "slower": (LOST, ""),
        "faster": (WON, ""),
        "disagree": (DISAGREE, f"pairs of processes disagree: {spread}"),
        "close": (UNDECIDED, "too close to the limit to call"),
    }[outcome]
    return Judgement(why, detail, found.pooled.old_s, found.pooled.new_s, (found.pooled.low, found.pooled.high))
