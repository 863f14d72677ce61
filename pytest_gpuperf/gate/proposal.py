"""The terms of an allowance under which a run would have passed."""

import math
from collections.abc import Collection

from ..records import EXCUSED, Finding, Result, Run, Terms
from ..settings import Settings
from .allowances import EVENTS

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
        was = result.renamed_from or ""
        ratio = result.median_s / gone.get(was, math.inf) if result.median_s else float(was in gone)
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
    return result.reason not in ("budget", "launch", "lost-work") and result.min_speedup is None


def _needs_one(result: Result) -> bool:
    return result.verdict in ("slower", "new", "incomparable")


def terms_for(result: Result, up_to: float | None = None) -> Terms:
    if result.verdict in ("new", "incomparable"):
        return Terms(admit="new" if result.verdict == "new" else "changed", up_to=up_to)
    # One that is inherited, and chosen all the same, is to be approved as a whole.
    is_whole = result.reason == "inherited" and result.main_ratio is not None
    slower = {each.reason: each for each in result.findings if each.verdict == "slower"}
    if up_to is None:
        ratios = [(result.ratio or 1) / (1 if is_whole else result.main_ratio or 1)]
        ratios += [_own_ratio(each, is_whole) for each in slower.values() if each.kind == "work" and each.limit]
        up_to = _bound(result, max(ratios))
    events = {name: int(slower[name].new or 0) for name in EVENTS if name in slower}
    memory = slower.get("memory")
    return Terms(
        up_to=up_to,
        memory=_whole_percent((memory.ratio or 1) - 1 + (result.memory_tolerance or 0.0)) if memory else None,
        waits=events.get("waits"),
        graphs=events.get("graphs"),
        spills=events.get("spills"),
        eager="eager" in events or None,
        with_main=(is_whole and up_to is not None) or None,
    )


def _own_ratio(finding: Finding, is_whole: bool) -> float:
    return (finding.ratio or 1) / (1 if is_whole else finding.main_ratio or 1)


def _bound(result: Result, ratio: float) -> float | None:
    """As much room as a baseline at that figure would leave. None if it needs none."""
    given = [each for each in (result.tolerance, result.work_tolerance) if each is not None]
    tolerance = given[0] if given else Settings.tolerance
    return _whole_percent(ratio * (1 + tolerance) - 1) if ratio > 1 + min([tolerance, *given]) else None


def _whole_percent(fraction: float) -> float:
    return math.ceil(round(fraction * 100, 3)) / 100
