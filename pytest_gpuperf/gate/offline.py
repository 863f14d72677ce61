"""Asking the gate about a run that is over. There is no one to race, and nothing to measure again."""

from collections.abc import Mapping
from dataclasses import replace

from .. import stats
from ..notes import ABOUT_A_BASELINE
from ..records import Entry, Result, Run, Unmeasured
from ..settings import Settings
from . import differences, rule
from .case import Case, Lab


def settings_of(result: Result, tolerance: float | None = None) -> Settings:
    """The limits that were in force, unless ``tolerance`` overrides its own."""
    tolerance = next(each for each in (tolerance, result.tolerance, Settings.tolerance) if each is not None)
    memory = Settings.memory_tolerance if result.memory_tolerance is None else result.memory_tolerance
    return Settings(confirm="off", tolerance=tolerance, memory_tolerance=memory, budget=result.budget_s)


def changed_environment(entry: Entry, result: Result, run: Run) -> dict[str, str]:
    versions = {**result.distributions, **run.versions}
    return differences.environment(entry.baseline, versions, result.environment, result.sources)


def judged(
    entry: Entry | None, result: Result, run: Run, tolerance: float | None = None, old_device: str | None = None
) -> Result:
    """The result as it stands against this entry."""
    case = Case(
        entry=entry,
        workload=result.workload,
        settings=settings_of(result, tolerance),
        devices=(old_device, run.device.key) if old_device else None,
        peak_bytes=result.peak_bytes,
        host_s=result.host_s,
        graph_breaks=result.graph_breaks,
        environment=changed_environment(entry, result, run) if entry else {},
    )
    notes = [each for each in result.notes if each.code not in ABOUT_A_BASELINE]
    lab = Lab(stats.reading_of(result), notes, result.launches or None)
    judgement = rule.judge(case, lab)
    return replace(
        result,
        tolerance=case.settings.tolerance,
        baseline_s=entry.baseline.median_s if entry else None,
        changed=None,
        notes=tuple(lab.notes),
        **judgement.fields(),
    )


def compare(entries: Mapping[str, Entry], new: Run, tolerance: float | None, old_device: str | None = None) -> Run:
    """Judge ``new`` afresh. A result of ``versus`` needs no other run, and stands."""
    results = tuple(
        each if each.min_speedup else judged(entries.get(each.id), each, new, tolerance, old_device)
        for each in new.results
    )
    present = {each.id for each in new.results} | {each.id for each in new.unmeasured}
    gone = [
        Unmeasured(key, "not in the new run", entry.baseline.median_s)
        for key, entry in entries.items()
        if key not in present
    ]
    return replace(new, results=results, unmeasured=(*new.unmeasured, *gone), gone=())
