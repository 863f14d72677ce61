"""The gate's first step on two runs that are both over. There is no one to race, and nothing to rerun."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..records import Entry, Result, Run, Unmeasured
from ..settings import Settings
from . import screen, stats, stored, update
from .judgement import Judgement


def entries_of(run: Run) -> dict[str, Entry]:
    return {result.id: update.fresh(result, run) for result in run.results if update.recordable(result)}


def compare(entries: Mapping[str, Entry], new: Run, tolerance: float | None, other_device: str | None = None) -> Run:
    """Judge ``new`` afresh. ``tolerance`` overrides each result's own."""
    present = {result.id for result in new.results} | {missing.id for missing in new.unmeasured}
    gone = [Unmeasured(key, "not in the new run") for key in entries if key not in present]
    results = [_judged(entries.get(result.id), result, new, tolerance, other_device) for result in new.results]
    return replace(new, results=tuple(results), unmeasured=(*new.unmeasured, *gone))


def _judged(entry: Entry | None, result: Result, run: Run, tolerance: float | None, other_device: str | None) -> Result:
    if not update.recordable(result):
        return screen.spoiled(result.notes).applied_to(result) if result.spoiled else result
    tolerance = next(limit for limit in (tolerance, result.tolerance, Settings.tolerance) if limit is not None)
    passes = [stats.reading_of(result)]
    budget = stored.judge_budget(passes, result.budget_s) if result.budget_s else None
    if budget and (budget.verdict == "slower" or entry is None):
        judgement = budget
    elif entry and other_device:
        judgement = Judgement("workload-changed", f"not gated; device {other_device} -> {run.device.key}")
    elif entry is None or screen.differences(entry.workload, result.workload):
        judgement = screen.unmatched(entry, result.workload)
    else:
        memory = Settings.memory_tolerance if result.memory_tolerance is None else result.memory_tolerance
        judgement = stored.with_memory(
            stored.judge(entry, passes, tolerance), entry.anchor.peak_bytes, result.peak_bytes, memory
        )
        judgement = judgement.adding("", *screen.version_notes(entry.anchor.versions, run.versions))
    own = tuple(note for note in result.notes if note.code not in ("no-race", "versions-changed"))
    return judgement.applied_to(
        replace(result, tolerance=tolerance, notes=own, baseline_s=entry.anchor.median_s if entry else None)
    )
