"""Judging a race: the current code and an old commit, in pairs of fresh processes that take turns.

Each process, and each allocation of the inputs, has a small bias of its own that no number of rounds removes. So one
heat can acquit only well inside the tolerance, and nothing is convicted unless both pairs of processes agree.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from ... import stats, units
from ...records import Entry
from .. import device_noise, launches, noise, paired
from ..evidence import Case, Evidence, Heat, MissingTest, OtherWorkload, Step, Traces, WantHeat, WantTraces
from ..judgement import Judgement, Reason, reason
from . import comparable, rerun, stored

LEVEL = reason("race-level", "unchanged", "A race against the old commit shows that it is within the tolerance")
WON = reason("race-won", "faster", "Faster than the old commit by more than the tolerance, in two pairs of processes")
LOST = reason("race-lost", "slower", "Slower than the old commit by more than the tolerance, in two pairs of processes")
OUTSIDE_GIT = reason("outside-git", "slower", "Slower than the baseline, and so is the old commit now")
UNDECIDED = reason("race-undecided", "inconclusive", "The race's interval still includes the limit")
DISAGREE = reason("races-disagree", "inconclusive", "One pair of processes found it slower, and the other did not")
ONLY_HERE = reason("only-here", "inconclusive", "Slow in the test run, but not in a fresh process")
NOT_IN_REF = reason("not-in-ref", "new", "The commit of `--gpuperf-against` has no such benchmark")

PAIRS = 2
MAX_HEATS = 8
WARY_HEATS = 7
HEAT_S = 0.4
MAX_ROUNDS = 60
OUTSIDE_MARGIN = 0.1
"""Added to a noisy benchmark's limit before stored numbers may overrule a race that acquitted it."""


def against_commit(case: Case, evidence: Evidence) -> Step | None:
    if case.against is None:
        return None
    if case.settings.confirm in ("rerun", "off"):
        return Judgement(rerun.NO_RACE, f"not raced, because confirm is {case.settings.confirm}")
    if isinstance(error := evidence.no_race, (MissingTest, OtherWorkload)):
        return Judgement(NOT_IN_REF if isinstance(error, MissingTest) else comparable.CHANGED, f"not gated; {error}")
    return Judgement(rerun.NO_RACE, str(error)) if error else _race(case, evidence)


def against_entry(case: Case, evidence: Evidence) -> Step | None:
    if case.entry is None or case.settings.confirm == "rerun" or evidence.no_race:
        return None
    step, tolerance = _race(case, evidence), case.settings.tolerance
    if not isinstance(step, Judgement) or step.verdict == "slower":
        return step
    old_s = min(paired.estimate(heat.rounds).old_s for heat in evidence.heats)
    slow_here = stored.judge(case.entry, evidence.passes[:1], tolerance).verdict == "slower"
    if slow_here and (overruled := _unseen_by_race(case, case.entry, evidence, step, old_s)):
        return overruled
    # What slows both sides by no more than noise could explain fails nothing, and must still be seen.
    ratio = old_s / case.entry.anchor.median_s
    text = f"that commit is now {units.change(ratio)} on its baseline: a slow machine, or a cause outside git"
    return step.adding(text if ratio > 1 + tolerance + OUTSIDE_MARGIN else "")


def _unseen_by_race(case: Case, entry: Entry, evidence: Evidence, race: Judgement, old_s: float) -> Step | None:
    """A race cannot see what slows both sides, so stored numbers that say `slower` are heard out first."""
    expected = noise.estimate(entry, evidence.passes[:1])
    limit = case.settings.tolerance + (OUTSIDE_MARGIN if expected.follows_machine else 0.0)
    if not isinstance(step := rerun.judge(case, entry, evidence, limit), Judgement):
        return step
    if step.verdict != "slower":
        return None
    if old_s / entry.anchor.median_s > 1 + limit + expected.allowance:
        detail = (
            f"the baseline's own commit {evidence.heats[0].commit[:7]} now takes {units.seconds(old_s)} too, so the "
            "cause lies outside git: a variable, a data file or a dependency"
        )
        return replace(step, reason=OUTSIDE_GIT, detail=detail)
    if race.verdict == "inconclusive":
        return step  # The old commit is as fast as ever, and stored numbers settle what the race could not.
    detail = "slow in this process but not in a fresh one; look at earlier tests and command-line options"
    return replace(step, reason=ONLY_HERE, detail=detail) if expected.follows_machine else step.adding(detail)


def _race(case: Case, evidence: Evidence) -> Step:
    heats, threaded = evidence.heats, (case.workload.threads or 1) > 1
    if not (judgement := judge(heats, case.settings.tolerance, wary=threaded) if heats else None):
        return WantHeat(len(heats) % PAIRS)
    traced = case.entry.anchor.launches if case.entry else ()
    looked = evidence.look.launches if evidence.look else ()
    traces = Traces(traced, looked) if traced and looked else evidence.traces
    old_s, change_s = judgement.old_s or 0.0, (judgement.new_s or 0.0) - (judgement.old_s or 0.0)
    if judgement.verdict == "slower":
        if traces is None:
            return WantTraces()
        cause = launches.explain(traces.old, traces.new, change_s, on_cpu="clock" not in evidence.passes[0].probes_s)
        judgement = replace(judgement, cause=f"no profile: {traces.failure}" if traces.failure else cause)
    if judgement.reason != LEVEL and device_noise.is_device_time(evidence.passes[0]):
        count = launches.count((traces.old if traces else ()) or traced or evidence.launches or ())
        fixed_s = device_noise.fixed_s(case.workload, count or device_noise.most_launches(old_s, evidence.host_s))
        if abs(change_s) <= fixed_s and judgement.verdict != "inconclusive":
            detail = f"processes differ by up to {units.seconds(fixed_s)}"
            judgement = replace(judgement, reason=stored.TOO_SMALL if change_s > 0 else LEVEL, detail=detail)
    return judgement.adding(f"raced against {heats[0].commit[:7]}")


def heat_is_over(rounds: Sequence[paired.Round], elapsed: float, tolerance: float) -> bool:
    if not paired.enough(rounds, elapsed):
        return False
    found = paired.estimate(rounds)
    return _acquits(found, tolerance) or found.low > 1 + tolerance or elapsed >= HEAT_S or len(rounds) >= MAX_ROUNDS


def _acquits(found: paired.Estimate, tolerance: float) -> bool:
    return found.high <= 1 + tolerance and found.ratio <= 1 + tolerance / 2


def judge(heats: Sequence[Heat], tolerance: float, *, wary: bool) -> Judgement | None:
    """Return None while another heat could settle it. ``wary`` is for launch time, and for several CPU threads."""
    allowed = 1 + tolerance
    pooled = paired.estimate([each for heat in heats for each in heat.rounds])
    ratios = [paired.estimate(heat.rounds).ratio for heat in heats]
    pairs = [(heat.pair, ratio) for heat, ratio in zip(heats, ratios, strict=True)]
    by_pair = [stats.median([ratio for of, ratio in pairs if of == pair]) for pair in sorted(dict(pairs))]

    def conclude(why: Reason, detail: str = "") -> Judgement:
        return Judgement(why, detail, pooled.old_s, pooled.new_s, (pooled.low, pooled.high))

    if len(by_pair) < PAIRS:
        return conclude(LEVEL) if _acquits(pooled, tolerance) and pooled.high >= 1 / allowed else None
    # Where a process's threads happen to run biases a whole heat by far more, so nearly all heats must agree.
    slower, faster = sum(ratio > allowed for ratio in ratios), sum(ratio < 1 / allowed for ratio in ratios)
    needed = WARY_HEATS if wary else 0
    if min(by_pair) > allowed and pooled.low > allowed and slower >= needed:
        return conclude(LOST)
    if max(by_pair) < 1 / allowed and pooled.high < 1 / allowed:
        if faster >= needed:
            return conclude(WON)
        if len(heats) < MAX_HEATS:
            return None
    if max(by_pair) <= allowed and pooled.high <= allowed:
        return conclude(LEVEL)
    if len(heats) < MAX_HEATS:
        return None
    if min(by_pair) <= allowed < max(by_pair) and math.log(max(by_pair) / min(by_pair)) > tolerance:
        changes = " and ".join(f"{ratio - 1:+.1%}" for ratio in by_pair)
        return conclude(DISAGREE, f"two pairs of processes disagree, {changes}")
    return conclude(UNDECIDED, "too close to the limit to call")
