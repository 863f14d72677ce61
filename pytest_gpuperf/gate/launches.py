"""Comparing what two calls launched, and saying what changed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .. import units
from ..records import OTHER_LAUNCHES, Launch
from .case import Traces

WORTH_NAMING = 0.2
MAX_NAMED = 3
_FROM_A_LIBRARY = re.compile(r"nvjet|cutlass|cudnn|cublas|xmma|gem[mv]|fmha|flash|Cijk|^(sm\d+|ampere|turing|volta)_")


def count(launches: Sequence[Launch]) -> int:
    return sum(each.count for each in launches)


def total_s(launches: Sequence[Launch]) -> float:
    return sum(each.time_s for each in launches)


def explain(old: Sequence[Launch], new: Sequence[Launch], slowdown_s: float) -> str:
    grown = _changes(old, new, slowdown_s) or ["none of them grew, so look at what lies between them"]
    return "; ".join(_counts("launches", old, new) + grown)


def _counts(what: str, old: Sequence[Launch], new: Sequence[Launch]) -> list[str]:
    return [] if count(old) == count(new) else [f"{what} {count(old)} -> {count(new)}"]


def explain_on_cpu(traces: Traces, old_s: float, new_s: float) -> str:
    """A profiler's own cost can exceed a small operator's, so times are cut to fit those of the race."""
    old, new = _within(traces.old, old_s), _within(traces.new, new_s)
    counts = _counts("operators", old, new)
    if grown := _changes(old, new, new_s - old_s):
        return "; ".join(counts + grown)
    functions = _changes(_within(traces.old_functions, old_s), _within(traces.new_functions, new_s), new_s - old_s)
    found = f"in Python: {'; '.join(functions)}" if functions else "nor did any Python function"
    return "; ".join([*counts, "no operator grew", found])


def _within(launches: Sequence[Launch], seconds: float) -> list[Launch]:
    scale = seconds / max(total_s(launches), seconds)
    return [replace(each, time_s=each.time_s * scale) for each in launches]


def _changes(old: Sequence[Launch], new: Sequence[Launch], slowdown_s: float) -> list[str]:
    before, after = _by_name(old), _by_name(new)
    parts: list[str] = []
    if OTHER_LAUNCHES in before or OTHER_LAUNCHES in after:  # A name that one side lacks may be among its others.
        unsure = [name for name in after if name not in before and total_s(after[name]) <= _shortest_s(old)]
        after = {name: found for name, found in after.items() if name not in unsure}
    growth = {name: total_s(found) - total_s(before.get(name, ())) for name, found in after.items()}
    recounted = {name for name in after if name != OTHER_LAUNCHES and count(after[name]) > count(before.get(name, ()))}
    # A changed count is certain. A changed time, from a few traced calls, is not.
    grown = [name for name in after if name in recounted or growth[name] >= WORTH_NAMING * slowdown_s]
    absent = set() if OTHER_LAUNCHES in after else before.keys() - after.keys() - {OTHER_LAUNCHES}
    gone = sorted(absent, key=lambda name: total_s(before[name]))
    for name in sorted(grown, key=lambda name: -growth[name])[:MAX_NAMED]:
        if name in before:
            parts += _grown(name, before[name], after[name])
        elif gone:
            was = gone.pop()
            who = "the library now picks another kernel" if _FROM_A_LIBRARY.search(f"{name} {was}") else "replaced"
            parts.append(f"{who}: {_timed(was, before[was])} -> {_timed(name, after[name])}")
        else:
            parts.append(
                f"{'now among the longest' if OTHER_LAUNCHES in before else 'new'}: {_timed(name, after[name])}"
            )
    return parts


def _shortest_s(launches: Sequence[Launch]) -> float:
    return min((each.time_s for each in launches if each.name != OTHER_LAUNCHES), default=0.0)


def _by_name(launches: Sequence[Launch]) -> dict[str, list[Launch]]:
    found = defaultdict(list)
    for each in sorted(launches, key=lambda each: -each.time_s):
        found[each.name].append(each)
    return dict(found)


def _timed(name: str, launches: Sequence[Launch]) -> str:
    return f"{name}, {units.seconds(total_s(launches))}"


def _grown(name: str, old: Sequence[Launch], new: Sequence[Launch]) -> Iterator[str]:
    counts = f" x{count(old)} -> x{count(new)}," if count(old) != count(new) else ""
    yield f"{name}{counts} {units.seconds(total_s(old))} -> {units.seconds(total_s(new))}"
    was, now = old[0], new[0]
    facts = [("grid", was.grid, now.grid), ("block", was.block, now.block), ("registers", was.registers, now.registers)]
    changes = [f"{what} {before} -> {after}" for what, before, after in facts if before != after]
    if was.shared_bytes != now.shared_bytes:
        changes.append(f"shared memory {units.size(was.shared_bytes or 0)} -> {units.size(now.shared_bytes or 0)}")
    if changes and now.occupancy not in (None, was.occupancy):
        changes.append(f"occupancy {now.occupancy}%")
    if changes:
        yield ", ".join(changes)
