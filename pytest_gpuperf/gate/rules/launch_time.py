"""The host's time to launch. It moves so much between processes that only a race can fail a test for it."""

from dataclasses import replace

from ... import units
from ...notes import note
from .. import device_noise, outside, pairs
from ..evidence import Case, Evidence, Step, WantHeat, WantMain
from ..judgement import Judgement, reason
from . import inherited, raced, rerun

SLOWER = reason("launch-slower", "slower", "A race shows that launch time grew by more than `launch_tolerance`")
BEYOND_NOISE = 3.5


def amend(case: Case, evidence: Evidence, judgement: Judgement) -> Step:
    if not device_noise.is_device_time(evidence.passes[0]):
        return judgement  # Its time includes the host's already.
    old_s, new_s = case.entry.baseline.host_s if case.entry else None, evidence.host_s
    if old_s and new_s and new_s > BEYOND_NOISE * old_s:
        text = f"launch time grew from {units.roughly(old_s)} to {units.roughly(new_s)}"
        advice = "; launch_tolerance would gate it" * (case.settings.launch_tolerance is None)
        judgement = judgement.adding("", note("launch-grew", text + advice))
    limit, heats = case.settings.launch_tolerance, evidence.launch_heats
    if limit is None or judgement.is_failing or judgement.verdict in ("new", "incomparable"):
        return judgement
    if outside.race_is_pointless(case):
        return judgement
    if why := evidence.no_race or (case.settings.confirm in ("rerun", "off") and case.why_not_raced):
        return replace(judgement, reason=rerun.NO_RACE, detail=f"launch time needs a race, and there was none: {why}")
    if not (race := raced.judge(heats, limit, pairs.ON_HOST)):
        return WantHeat(len(heats) % pairs.ON_HOST.most, launch=True)
    assert race.old_s and race.new_s
    times = f"{units.seconds(race.old_s)} -> {units.seconds(race.new_s)} ({units.change(race.new_s / race.old_s)})"
    text = f"launch {times} against {heats[0].commit[:7]}, limit {units.percent(limit)}"
    if race.verdict == "slower":
        slower = replace(judgement, reason=SLOWER, detail=text)
        return _on_branch(case, evidence, slower, race.new_s / race.old_s, limit)
    return replace(judgement, reason=race.reason if race.verdict == "inconclusive" else judgement.reason).adding(text)


def _on_branch(case: Case, evidence: Evidence, slower: Judgement, total: float, limit: float) -> Step:
    if not (case.on_branch and case.entry):
        return slower
    if (main := evidence.main) is None:
        return WantMain()
    if not main.left_baseline or evidence.no_main_race:
        return slower
    as_on_main = replace(slower, reason=inherited.INHERITED, detail=f"{slower.detail}, as on main")
    if main.same_files and outside.is_left_out(case, evidence.launch_heats):
        return as_on_main
    if not (own := raced.judge(heats := evidence.main_launch_heats, limit, pairs.ON_HOST)):
        return WantHeat(len(heats) % pairs.ON_HOST.most, launch=True, main=True)
    if own.verdict == "slower" or total / (own.ratio or 1) <= 1 + limit:
        return slower
    return replace(slower, reason=own.reason) if own.verdict == "inconclusive" else as_on_main
