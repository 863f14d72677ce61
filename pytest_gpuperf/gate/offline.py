"""Asking the gate about a run that is over. There is no one to race, and nothing to measure again."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from .. import stats
from ..notes import ABOUT_A_BASELINE
from ..records import AnyEntry, CountEntry, Entry, Result, Run, Unmeasured
from ..settings import Settings
from . import count_entries, differences, rule
from .case import Case, CountCase, CountLab, Lab


def settings_of(result: Result, tolerance: float | None = None) -> Settings:
    """The limits that were in force, unless ``tolerance`` overrides its own."""
    tolerance = next(each for each in (tolerance, result.tolerance, Settings.tolerance) if each is not None)
    memory = Settings.memory_tolerance if result.memory_tolerance is None else result.memory_tolerance
    work = Settings.work_tolerance if result.work_tolerance is None else result.work_tolerance
    budget = result.budget_s
    return Settings(confirm="off", tolerance=tolerance, work_tolerance=work, memory_tolerance=memory, budget=budget)


def changed_environment(entry: AnyEntry, result: Result, run: Run) -> dict[str, str]:
    if isinstance(entry, CountEntry):
        return differences.versions(entry.baseline.versions, differences.counting_versions(run.versions))
    versions = {**result.distributions, **run.versions}
    return differences.environment(entry.baseline, versions, result.environment, result.sources)


class Reference(NamedTuple):
    """What a run is held against: times, counts or both."""

    entries: Mapping[str, AnyEntry]
    counts: Mapping[str, AnyEntry] = {}
    other_device: str | None = None
    """That of the times, if it is not the run's."""


def judged(entry: AnyEntry, result: Result, run: Run) -> Result:
    """The result as it stands against this entry."""
    entries = {result.id: entry}
    return _judged(Reference(entries, entries), result, run, None)


def _judged(reference: Reference, result: Result, run: Run, tolerance: float | None) -> Result:
    entry, counts = reference.entries.get(result.id), reference.counts.get(result.id)
    counted = _counted(counts if isinstance(counts, CountEntry) else None, result, run, tolerance)
    if result.median_s is None:
        return replace(result, **rule.judge_counts(*counted).fields()) if counted else result
    entry = entry if isinstance(entry, Entry) else None
    old_device = reference.other_device
    case = Case(
        entry=entry,
        workload=result.workload,
        settings=settings_of(result, tolerance),
        devices=(old_device, run.device.key) if old_device else None,
        peak_bytes=None if result.threads and result.work else result.peak_bytes,
        host_s=result.host_s,
        graph_breaks=result.graph_breaks,
        environment=changed_environment(entry, result, run) if entry else {},
    )
    notes = [each for each in result.notes if each.code not in ABOUT_A_BASELINE]
    lab = Lab(stats.reading_of(result), notes, result.launches or None)
    judgement = rule.judge(case, lab, counted)
    return replace(
        result,
        tolerance=case.settings.tolerance,
        baseline_s=entry.baseline.median_s if entry else None,
        changed=None,
        notes=tuple(lab.notes),
        **judgement.fields(),
    )


def _counted(entry: CountEntry | None, result: Result, run: Run, tolerance: float | None) -> rule.Counted | None:
    if result.work is None:
        return None
    settings = settings_of(result)
    old_device = entry.baseline.work.device if entry else result.work.device
    case = CountCase(
        entry=entry,
        work=result.work,
        workload=count_entries.workload(result.workload),
        settings=settings if tolerance is None else replace(settings, work_tolerance=tolerance),
        devices=None if old_device == result.work.device else (old_device, result.work.device),
        versions=differences.counting_versions(run.versions),
    )
    return rule.Counted(case, CountLab())


def compare(reference: Reference, new: Run, tolerance: float | None) -> Run:
    """Judge ``new`` afresh. A result of ``versus`` needs no other run, and stands."""
    results = tuple(each if each.min_speedup else _judged(reference, each, new, tolerance) for each in new.results)
    present = {each.id for each in new.results} | {each.id for each in new.unmeasured}
    gone = [
        Unmeasured(key, "not in the new run", entry.baseline.median_s, isinstance(entry, CountEntry) or None)
        for key, entry in reference.entries.items()
        if key not in present
    ]
    return replace(new, results=results, unmeasured=(*new.unmeasured, *gone), gone=())
