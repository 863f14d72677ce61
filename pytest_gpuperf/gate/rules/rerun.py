"""More passes in the test's own process, for when there is nothing to race against."""

from dataclasses import replace

from ...notes import note
from ...records import Entry
from .. import noise
from ..evidence import Case, Evidence, RaceBroke, Step, WantPass
from ..judgement import Judgement, reason
from . import stored

NO_RACE = reason("no-race", "inconclusive", "It needed a race, and that failed or was not allowed")
OUTSIDE_GIT = reason(
    "outside-git", "slower", "Slower than the baseline beyond noise, though no change in git explains it"
)
ONLY_HERE = reason("only-here", "inconclusive", "Slow in the test run, but not in a fresh process")
CAUSES = "a variable, the machine, or a file elsewhere"
NOT_IN_A_FRESH_PROCESS = "slow in this process but not in a fresh one; look at earlier tests and command-line options"
PASSES = 3
PAUSES_S = (0.5, 1.0)
"""Before a noisy benchmark fails, it gets a further pass after each of these, in case the machine recovers."""


def decide(case: Case, evidence: Evidence) -> Step | None:
    if case.entry is None:
        return None
    step = judge(case, case.entry, evidence, case.settings.tolerance)
    if not isinstance(step, Judgement) or evidence.no_race is None:
        return step
    steady = noise.estimate(case.entry, evidence.passes).steady
    if isinstance(evidence.no_race, RaceBroke) and step.verdict == "unchanged" and not steady:
        step = replace(step, reason=NO_RACE, detail="too noisy to clear without a race")
    return step.adding("", note("no-race", f"no race: {evidence.no_race}"))


def judge(case: Case, entry: Entry, evidence: Evidence, tolerance: float) -> Step:
    passes = evidence.passes
    judgement, extra = stored.judge(entry, passes, tolerance, evidence.launches), len(passes) - PASSES
    slower = judgement.verdict == "slower"
    if extra < 0 and (slower if case.exact_calls else judgement.reason != stored.STEADY):
        return WantPass()
    close = stored.judge(entry, passes, tolerance + 1.0).verdict != "slower"
    if slower and close and extra < len(PAUSES_S) and noise.estimate(entry, passes).follows_machine > 0.5:
        return WantPass(PAUSES_S[extra])
    return judgement.adding(f"by rerun, {len(passes)} passes" if len(passes) > 1 else "")
