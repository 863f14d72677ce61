"""Asking the gate about a run that is over. There is no one to race, and nothing to rerun."""

from collections.abc import Mapping
from dataclasses import replace

from .. import stats
from ..records import Entry, Result, Run, Unmeasured
from ..settings import Settings
from .decide import decide
from .evidence import Case, Evidence, Look
from .judgement import Judgement

_ABOUT_A_BASELINE = ("no-race", "no-second-look", "versions-changed", "race-blind", "launch-grew", "memory-unknown")


def settings_of(result: Result, tolerance: float | None = None) -> Settings:
    """The limits that were in force, unless ``tolerance`` overrides its own."""
    tolerance = next(each for each in (tolerance, result.tolerance, Settings.tolerance) if each is not None)
    memory = Settings.memory_tolerance if result.memory_tolerance is None else result.memory_tolerance
    return Settings(confirm="off", tolerance=tolerance, memory_tolerance=memory, budget=result.budget_s)


def judge(
    entry: Entry | None, result: Result, run: Run, settings: Settings, old_device: str | None = None
) -> Judgement:
    devices = (old_device, run.device.key) if old_device else None
    versions = {**result.distributions, **run.versions}
    case = Case(entry=entry, workload=result.workload, settings=settings, versions=versions, devices=devices)
    passes, look = (stats.reading_of(result),), Look(launches=result.launches) if result.launches else None
    figures = {name: getattr(result, name) for name in ("notes", "peak_bytes", "host_s", "graph_breaks")}
    step = decide(case, Evidence(passes=passes, look=look, **figures))
    assert isinstance(step, Judgement)
    return step


def compare(entries: Mapping[str, Entry], new: Run, tolerance: float | None, old_device: str | None = None) -> Run:
    """Judge ``new`` afresh. A result of ``versus`` needs no other run, and stands."""

    def judged(result: Result) -> Result:
        entry, settings = entries.get(result.id), settings_of(result, tolerance)
        own = (note for note in result.notes if note.code not in _ABOUT_A_BASELINE)
        verdict = judge(entry, result, new, settings, old_device).fields(*own)
        baseline_s = entry.baseline.median_s if entry else None
        return replace(result, tolerance=settings.tolerance, baseline_s=baseline_s, **verdict)

    present = {result.id for result in new.results} | {missing.id for missing in new.unmeasured}
    gone = [Unmeasured(key, "not in the new run") for key in entries if key not in present]
    results = tuple(result if result.min_speedup else judged(result) for result in new.results)
    return replace(new, results=results, unmeasured=(*new.unmeasured, *gone), gone=())
