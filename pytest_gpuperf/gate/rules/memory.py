"""Peak device memory. The allocator's counts are exact, so they need no confirming."""

from dataclasses import replace

from ... import units
from ...notes import note
from ...records import Unapproved
from .. import grants, outside
from ..evidence import Case, Evidence, Step, WantMain
from ..judgement import Judgement, reason
from . import allowed, inherited

MORE = reason("more-memory", "slower", "Peak device memory grew by more than `memory_tolerance`")
SLACK = 1024


def grew(old_bytes: int | None, new_bytes: int | None, tolerance: float, least: int = 0) -> bool:
    """``least`` stands in for a smaller ``old_bytes``, since no share of nothing allows anything."""
    return (
        old_bytes is not None and new_bytes is not None and new_bytes > max(old_bytes, least) * (1 + tolerance) + SLACK
    )


def amend(case: Case, evidence: Evidence, judgement: Judgement) -> Step:
    raced = evidence.heats[-1].old_peak_bytes if evidence.heats else None
    old = case.entry.baseline.peak_bytes if case.entry else raced
    new, limit = evidence.peak_bytes, case.settings.memory_tolerance
    if old is not None and new is None and not case.workload.imported:
        return judgement.adding("", note("memory-unknown", "memory is not gated: this allocator keeps no statistics"))
    if not grew(old, new, limit):
        return judgement
    text = f"peak memory {units.size(old or 0)} -> {units.size(new or 0)}, limit {units.percent(limit)}"
    if judgement.is_failing:
        return judgement.adding(text)
    if (given := allowed.own(case, "memory")) and not grew(old, new, most := grants.bound(given, "memory") - 1, SLACK):
        text += f", allowed up to {units.percent(most)}: {grants.reasons(given)}"
        return replace(judgement, reason=allowed.ALLOWED).adding(text)
    if case.on_branch and case.entry:
        if (main := evidence.main) is None:
            return WantMain()
        unapproved = case.entry.unapproved or Unapproved()
        is_in_code = main.same_files and main.moved and not outside.changes(case)
        if is_in_code or (unapproved.peak_bytes and not grew(unapproved.peak_bytes, new, limit)):
            text += f", as on main since {unapproved.since[:7] if unapproved.since else main.since}"
            return replace(judgement, reason=inherited.INHERITED).adding(text)
        mains = grants.of_main(case.grants, case.entry, "memory")
        if mains and not grew(old, new, grants.bound(mains, "memory") - 1, SLACK):
            return replace(judgement, reason=inherited.INHERITED).adding(
                f"{text}; main allows it: {grants.reasons(mains)}"
            )
    if judgement.verdict == "slower":
        return replace(judgement, reason=MORE).adding(text)
    return Judgement(MORE, text, notes=judgement.notes)
