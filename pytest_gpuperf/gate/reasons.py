"""The finding on time, with its reason and its words. The verdict has been reached by then."""

from typing import NamedTuple

from .. import units
from ..notes import note
from ..records import Finding, Verdict
from . import device_noise, differences
from .case import Case, Lab
from .estimate import Estimate
from .witnesses import Witnesses

ONLY_HERE = "slow in this process but not in a fresh one; look at earlier tests and command-line options"
NOT_IN_A_RACE = "the machine, variables, files outside git, and what other tests set"
OUTSIDE_GIT = "so the cause lies outside git: a variable, the machine, or a file elsewhere"


class Heard(NamedTuple):
    witness: str
    estimate: Estimate
    verdict: Verdict


def finding(case: Case, lab: Lab, witnesses: Witnesses, heard: Heard | None) -> Finding:
    """``heard`` is None if no witness could settle it."""
    if heard:
        found = _settled(case, lab, witnesses, heard)
    elif case.entry:
        found = _undecided(case, witnesses)
    else:
        found = _undecided_against(case, witnesses)
    if case.entry and witnesses.no_race and case.settings.confirm != "off":
        lab.notes.append(note("no-race", f"no race: {witnesses.no_race}"))
    return found.adding(_resolution(case, lab, found))


def _settled(case: Case, lab: Lab, witnesses: Witnesses, heard: Heard) -> Finding:
    name, estimate, verdict = heard
    if name == "race":
        return _by_race(case, witnesses, verdict, name, estimate)
    if name == "work":
        return _by_readings(case, verdict, name, estimate.ratio)
    is_repeated = witnesses.fresh or len(lab.passes) > 1
    reason = name if is_repeated else "stored"
    finding = _by_readings(case, verdict, reason, estimate.ratio)
    if verdict == "faster" and not case.has_changed:
        return finding.adding(_cause(case, witnesses))
    if verdict != "slower":
        return finding
    return finding.adding(_where(lab, witnesses), _cause(case, witnesses), _machine(case, witnesses))


def _undecided(case: Case, witnesses: Witnesses) -> Finding:
    found = witnesses.everywhere()
    here = witnesses.here()
    race = witnesses.race
    if witnesses.race_is_open:
        return _undecided_race(case, witnesses, found.resolution)
    ratio = found.estimate.ratio
    if here.estimate.low > case.limit and (witnesses.is_only_here or found.quickest <= case.limit):
        reason, why, ratio = "environment", ONLY_HERE, here.estimate.ratio
    elif race and not witnesses.shared:
        raced = units.change(race.estimate.ratio)
        reason, why = "environment", f"a race against {race.commit[:7]} reads only {raced}; look at {NOT_IN_A_RACE}"
    elif 1 / case.limit <= ratio <= case.limit:
        reason, why = "environment", "the machine is faster than at the baseline, which could hide a regression"
    elif abs(ratio - 1) <= found.resolution:
        reason, why = "below-resolution", ""
    elif ratio > case.limit and witnesses.no_race and case.settings.confirm != "off":
        reason, why = "not-confirmed", "noise could explain it, and there was no race"
    else:
        reason, why = "noisy", "noise could explain it"
    return _by_readings(case, "inconclusive", reason, ratio).adding(why, _machine(case, witnesses))


def _undecided_against(case: Case, witnesses: Witnesses) -> Finding:
    cause = witnesses.no_race
    if witnesses.race:
        return _undecided_race(case, witnesses, 0.0)
    if cause is None:
        return Finding(
            kind="time", verdict="unchanged", reason="stored", detail=f"no file differs from {case.against:.7}"
        )
    return differences.not_raced(case, "time", cause, "no race")


def _undecided_race(case: Case, witnesses: Witnesses, resolution: float) -> Finding:
    assert witnesses.race is not None
    estimate, by_pair = witnesses.race.estimate, witnesses.race.by_pair
    reason = "below-resolution" if case.limit < estimate.ratio <= 1 + resolution else "noisy"
    why = "too close to the limit to call"
    if max(by_pair) / min(by_pair) > case.limit:
        why = "pairs of processes disagree: " + ", ".join(f"{ratio - 1:+.0%}" for ratio in by_pair)
    return _by_race(case, witnesses, "inconclusive", reason, estimate).adding(why)


def _by_race(case: Case, witnesses: Witnesses, verdict: Verdict, reason: str, estimate: Estimate) -> Finding:
    race = witnesses.race
    assert race is not None
    old_s = race.old_s
    upgrades = differences.versions(race.trials[-1].old_versions or {}, case.versions)
    named = units.some(list(upgrades.values()), differences.MAX_NAMED)
    detail = "; ".join(filter(None, (named, f"raced against {race.commit[:7]}")))
    if case.entry and estimate.ratio > race.estimate.ratio:
        old_s = case.entry.baseline.median_s
        reason = "remeasure"
        detail += f", which shows {units.change(race.estimate.ratio)} of that; the rest lies outside git"
    return Finding(
        kind="time",
        verdict=verdict,
        reason=reason,
        detail=detail,
        old=old_s,
        new=old_s * estimate.ratio,
        interval=(estimate.low, estimate.high),
        limit=case.limit,
    )


def _by_readings(case: Case, verdict: Verdict, reason: str, ratio: float) -> Finding:
    assert case.entry is not None
    old_s = case.entry.baseline.median_s
    named = units.some(list(case.environment.values()), differences.MAX_NAMED) if verdict != "unchanged" else ""
    return Finding(
        kind="time", verdict=verdict, reason=reason, detail=named, old=old_s, new=old_s * ratio, limit=case.limit
    )


def _where(lab: Lab, witnesses: Witnesses) -> str:
    if witnesses.is_only_here:
        return ONLY_HERE
    if witnesses.fresh:
        return f"in {len(witnesses.fresh) + 1} processes"
    return f"in {len(lab.passes)} passes" if len(lab.passes) > 1 else ""


def _cause(case: Case, witnesses: Witnesses) -> str:
    """Where to look, or what would let a race speak."""
    race = witnesses.race
    if witnesses.shared:
        return differences.advice(case)
    if not case.has_changed:
        return f"nothing in the project has changed, {OUTSIDE_GIT}"
    if race and race.estimate.ratio <= case.limit and not witnesses.is_only_here:
        return f"the baseline's own commit {race.commit[:7]} is now as slow, {OUTSIDE_GIT}"
    return f"a race against {race.commit[:7]} reads {units.change(race.estimate.ratio)}" if race else ""


def _machine(case: Case, witnesses: Witnesses) -> str:
    found = witnesses.everywhere()
    is_worth_saying = found.machine > case.limit and found.estimate.ratio > case.limit
    return f"the machine's own probes read {units.change(found.machine)}" if is_worth_saying else ""


def _resolution(case: Case, lab: Lab, finding: Finding) -> str:
    """Say where a GPU process's bias is larger than the tolerance, and what would see more."""
    reading = lab.passes[0]
    if finding.verdict not in ("unchanged", "inconclusive") or not device_noise.is_device_time(reading):
        return ""
    old_s = case.entry.baseline.median_s if case.entry else reading.median_s
    seen = device_noise.race_bias_s(case, lab.launches, old_s) / old_s
    advice = "a larger input" if case.workload.method == "profiler" else "method='profiler'"
    return f"sees changes from {seen:.0%}, {advice} sees more" if round(seen, 2) > case.settings.tolerance else ""
