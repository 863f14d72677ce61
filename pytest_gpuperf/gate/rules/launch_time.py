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
    old_s, new_s = case.entry.anchor.host_s if case.entry else None, evidence.host_s
    if old_s and new_s and new_s > BEYOND_NOISE * old_s:
        text = f"launch time grew from {units.roughly(old_s)} to {units.roughly(new_s)}"
        advice = "; launch_tolerance would gate it" * (case.settings.launch_tolerance is None)
        judgement = judgement.adding("", note("launch-grew", text + advice))
    limit, heats = case.settings.launch_tolerance, evidence.launch_heats
    if limit is None or judgement.is_failing or judgement.verdict in ("new", "incomparable"):
        return judgement
    if outside.race_is_pointless(case):
        return judgement
    if why := evidence.no_race or (case.settings.confirm in ("rerun", "off") and f"confirm is {case.settings.confirm}"):
        return replace(judgement, reason=rerun.NO_RACE, detail=f"launch time needs a race, and there was none: {why}")
    if not (race := raced.judge(heats, limit, pairs.ON_HOST)):
        return WantHeat(len(heats) % pairs.ON_HOST.most, launch=True)
    assert race.old_s and race.new_s
    times = f"{units.seconds(race.old_s)} -> {units.seconds(race.new_s)} ({units.change(race.new_s / race.old_s)})"
    text = f"launch {times} against {heats[0].commit[:7]}, limit {units.percent(limit)}"
    if race.verdict == "slower":
        if case.on_branch and case.entry and evidence.main is None:
            return WantMain()
        if evidence.main and evidence.main.same_files:
            return replace(judgement, reason=inherited.INHERITED, detail=f"{text}, as on main")
        return replace(judgement, reason=SLOWER, detail=text)
    return replace(judgement, reason=race.reason if race.verdict == "inconclusive" else judgement.reason).adding(text)
