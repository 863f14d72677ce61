"""Cases and evidence made by hand. The baseline is always 1 ms."""

from dataclasses import replace

from pytest_gpuperf.gate.decide import decide
from pytest_gpuperf.gate.evidence import Case, Evidence, Heat, WantCause, WantHeat, WantPass, WantVersus
from pytest_gpuperf.gate.judgement import Judgement
from pytest_gpuperf.gate.paired import Round
from pytest_gpuperf.records import Anchor, Entry, Reading, Workload
from pytest_gpuperf.settings import TABLE, Settings

WALL = Workload(method="wall", threads=1)
STEADY, JITTERY = 0.001, 0.03


def reading(ms, jitter=JITTERY, **probes):
    return Reading(median_s=ms / 1000, low_s=ms / 1000, jitter=jitter, cpu_share=1.0, probes_s=probes or {"python": 1})


def entry(jitter=JITTERY, workload=WALL, probes=None, **anchor):
    fields = vars(reading(1, jitter, **probes or {})) | anchor
    return Entry(anchor=Anchor(**fields), runs_s=(0.001,), kernel="k", workload=workload)


def case(**given):
    settings = Settings(**{name: given.pop(name) for name in list(given) if name in TABLE})
    return Case(**{"entry": entry(), "workload": WALL, "settings": settings, **given})


def rounds(*ratios, old_ms=1):
    return [Round(old_ms / 1000, ratio * old_ms / 1000) for ratio in ratios * (12 // len(ratios) or 1)]


def play(case, first, *, later=None, race=None, versus=(), **shown):
    """Answer the gate until it decides. Returns the judgement, and what it asked for as one letter each.

    `later` is every further pass. `race` is why there can be none, or the rounds of each pair's heats.
    """
    evidence, asked = Evidence(passes=(first,), **shown), ""
    while not isinstance(step := decide(case, evidence), Judgement):
        match step:
            case WantPass(pause_s):
                letter, more = "P" if pause_s else "p", {"passes": (*evidence.passes, later or first)}
            case WantVersus():
                letter, more = "v", {"versus": tuple(versus)}
            case WantHeat() if isinstance(race, Exception):
                letter, more = "x", {"no_race": race}
            case WantHeat(pair):
                letter, more = "h", {"heats": (*evidence.heats, Heat(pair, race[pair % len(race)], "c0ffee1234", 1))}
            case WantCause():
                letter, more = "c", {"cause": "the cause"}
        evidence, asked = replace(evidence, **more), asked + letter
        assert len(asked) < 20
    return step, asked
