"""The terms of an allowance under which a run would have passed."""

import math
from collections.abc import Collection
from dataclasses import replace

from ..records import EXCUSED, Result, Run, Terms
from ..settings import Settings
from . import findings

SAME_WORK = 1.25
"""A new benchmark is taken for a renamed one only if their times are this close."""


def propose(run: Run, chosen: Collection[str] | None = None, up_to: float | None = None) -> dict[str, Terms]:
    """By default for what has failed or would under ``--gpuperf-strict``. A skip must be chosen: it may be a fault."""
    gone = {each.id: each.baseline_s or math.inf for each in run.gone if not each.excuse}
    found: dict[str, Terms] = {}
    for result in run.results:
        wanted = result.id in chosen if chosen is not None else result.reason not in EXCUSED and _needs_one(result)
        if not wanted or not can_be_allowed(result):
            continue
        ratio = result.median_s / gone.get(was := result.renamed_from or "", math.inf)
        if 1 / SAME_WORK <= ratio <= SAME_WORK:
            found[result.id] = Terms(was=was, up_to=_bound(result, ratio) if up_to is None else up_to)
            del gone[was]
        elif (needed := terms_for(result, up_to)) != Terms():
            found[result.id] = needed
    if up_to is not None:  # A bound is for what still runs.
        return found
    absent = gone if chosen is None else [each.id for each in (*run.gone, *run.unmeasured) if each.id in chosen]
    taken = {terms.was for terms in found.values()}
    return found | {key: Terms(admit="gone") for key in absent if key not in taken}


def can_be_allowed(result: Result) -> bool:
    """The other limits are in the test, where a pull request can change them."""
    return result.reason not in ("budget", "launch", "work") and result.min_speedup is None


def _needs_one(result: Result) -> bool:
    return result.verdict in ("slower", "new", "incomparable")


def terms_for(result: Result, up_to: float | None = None) -> Terms:
    if result.verdict in ("new", "incomparable"):
        return Terms(admit="new" if result.verdict == "new" else "changed", up_to=up_to)
    # One that is inherited, and chosen all the same, is to be approved as a whole.
    is_whole = result.reason == "inherited" and result.main_ratio is not None
    ratio = (result.ratio or 1) / (1 if is_whole else result.main_ratio or 1)
    up_to = _bound(result, ratio) if up_to is None else up_to
    terms = Terms(up_to=up_to, with_main=(is_whole and up_to is not None) or None)
    old, new, limit = result.baseline_bytes, result.peak_bytes, result.memory_tolerance or 0.0
    if old is None or new is None or not findings.grew(old, new, limit):
        return terms
    return replace(terms, memory=_whole_percent(new / max(old, findings.MEMORY_SLACK) - 1 + limit))


def _bound(result: Result, ratio: float) -> float | None:
    """As much room as a baseline at that time would leave. None if it needs none."""
    allowed = 1 + (Settings.tolerance if result.tolerance is None else result.tolerance)
    return _whole_percent(ratio * allowed - 1) if ratio > allowed else None


def _whole_percent(fraction: float) -> float:
    return math.ceil(round(fraction * 100, 3)) / 100
