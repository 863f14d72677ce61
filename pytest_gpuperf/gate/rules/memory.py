"""Peak device memory. The allocator's counts are exact, so they need no confirming."""

from ... import units
from ...notes import note
from ..evidence import Case, Evidence
from ..judgement import Judgement, reason

MORE = reason("more-memory", "slower", "Peak device memory grew by more than `memory_tolerance`")
SLACK = 1024


def grew(old_bytes: int | None, new_bytes: int | None, tolerance: float) -> bool:
    return old_bytes is not None and new_bytes is not None and new_bytes > old_bytes * (1 + tolerance) + SLACK


def amend(case: Case, evidence: Evidence, judgement: Judgement) -> Judgement:
    raced = evidence.heats[-1].old_peak_bytes if evidence.heats else None
    old = case.entry.anchor.peak_bytes if case.entry else raced
    new, limit = evidence.peak_bytes, case.settings.memory_tolerance
    if old is not None and new is None and not case.workload.imported:
        return judgement.adding("", note("memory-unknown", "memory is not gated: this allocator keeps no statistics"))
    if not grew(old, new, limit):
        return judgement
    text = f"peak memory {units.size(old or 0)} -> {units.size(new or 0)}, limit {units.percent(limit)}"
    return judgement.adding(text) if judgement.verdict == "slower" else Judgement(MORE, text, notes=judgement.notes)
