"""Cases and evidence made by hand. On the CPU, the baseline is always 1 ms."""

from dataclasses import replace

from pytest_gpuperf.gate.decide import decide
from pytest_gpuperf.gate.evidence import (
    Case,
    Evidence,
    Heat,
    Look,
    Traces,
    WantHeat,
    WantLook,
    WantMain,
    WantPass,
    WantTraces,
    WantVersus,
)
from pytest_gpuperf.gate.judgement import Judgement
from pytest_gpuperf.gate.paired import Round
from pytest_gpuperf.records import Baseline, Entry, Launch, Reading, Workload
from pytest_gpuperf.settings import TABLE, Settings

WALL = Workload(method="wall", threads=1)
EVENTS = Workload(method="events", l2="cold")
STEADY, JITTERY = 0.001, 0.03


def reading(ms, jitter=JITTERY, **probes):
    low_s = ms / 1000 / (1 + 1.28 * jitter)
    return Reading(median_s=ms / 1000, low_s=low_s, jitter=jitter, cpu_share=1.0, probes_s=probes or {"python": 1})


def entry(jitter=JITTERY, workload=WALL, probes=None, unapproved=None, used=(), **baseline):
    fields = vars(reading(1, jitter, **probes or {})) | baseline
    return Entry(
        baseline=Baseline(**fields), runs_s=(0.001,), kernel="k", workload=workload, unapproved=unapproved, used=used
    )


def on_gpu(us, jitter=0.02, clock=1, gap_us=1.0):
    """A pass of device time, in a process whose launches are this far apart."""
    return reading(us / 1000, jitter, clock=clock, launches=(0.75 + gap_us) * 20e-6)


def traced(us, count=1):
    return (Launch("k", count, us / 1e6),)


def gpu_case(us, count=1, *, launches=None, host_us=None, runs=1, **given):
    """Each launch takes a microsecond more between events than in a trace."""
    launches = traced(us - 1.3 - count, count) if launches is None else launches
    baseline = Baseline(**vars(on_gpu(us)), launches=launches, host_s=host_us and host_us / 1e6)
    recorded = Entry(baseline=baseline, runs_s=(us / 1e6,) * runs, kernel="k", workload=EVENTS)
    return case(entry=recorded, workload=EVENTS, **given)


def case(**given):
    settings = Settings(**{name: given.pop(name) for name in list(given) if name in TABLE})
    return Case(**{"entry": entry(), "workload": WALL, "settings": settings, **given})


def rounds(*ratios, old_ms=1):
    return [Round(old_ms / 1000, ratio * old_ms / 1000) for ratio in ratios * (12 // len(ratios) or 1)]


def play(case, first, *, later=None, race=None, versus=(), look=None, launch_race=None, base=None, own=None, **shown):
    """Answer the gate until it decides. Returns the judgement, and what it asked for as one letter each.

    `later` is every further pass. `race` is why there can be none, or the rounds of each pair's heats. `own` is
    the same for a race against `base`, which is main.
    """
    evidence, asked = Evidence(passes=(first,), **shown), ""
    while not isinstance(step := decide(case, evidence), Judgement):
        match step:
            case WantPass(pause_s):
                letter, more = "P" if pause_s else "p", {"passes": (*evidence.passes, later or first)}
            case WantVersus():
                letter, more = "v", {"versus": tuple(versus)}
            case WantMain():
                letter, more = "m", {"main": base}
            case WantHeat(main=True) if isinstance(own, Exception):
                letter, more = "X", {"no_main_race": own}
            case WantHeat(pair, launch=True, main=True):
                letter, more = "N", {"main_launch_heats": (*evidence.main_launch_heats, Heat(pair, own, "ba5e"))}
            case WantHeat(pair, main=True):
                letter, more = "M", {"main_heats": (*evidence.main_heats, Heat(pair, own, "ba5e"))}
            case WantHeat() if isinstance(race, Exception):
                letter, more = "x", {"no_race": race}
            case WantLook():
                letter, more = "l", {"look": look or Look(failure="it crashed")}
            case WantHeat(pair, launch=True):
                letter, more = "L", {"launch_heats": (*evidence.launch_heats, Heat(pair, launch_race, "c0ffee1234"))}
            case WantHeat(pair):
                letter, more = "h", {"heats": (*evidence.heats, Heat(pair, race[pair % len(race)], "c0ffee1234", 1))}
            case WantTraces():
                letter, more = "c", {"traces": Traces((Launch("k", 1, 1e-6),), (Launch("k", 1, 1.0),))}
        evidence, asked = replace(evidence, **more), asked + letter
        assert len(asked) < 30
    return step, asked
