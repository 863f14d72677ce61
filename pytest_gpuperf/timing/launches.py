"""What one call launches. A trace slows a process's launches for good, so only helper processes come here."""

import contextlib
import cProfile
import os
import statistics
import types
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import clock, kernel_names, stats
from ..devices.cpu import Device
from ..devices.cuda import CudaDevice
from ..errors import GpuperfError
from ..provenance import loaded
from ..records import OTHER_LAUNCHES, Launch
from . import traces
from .subject import Subject

FEWEST_CALLS, MOST_CALLS = 4, 12
BUDGET_S = 0.05
MOST_KEPT = 12


def _few_calls() -> Iterator[None]:
    began = clock.now()
    for made in range(MOST_CALLS):
        if made < FEWEST_CALLS or clock.now() - began < BUDGET_S:
            yield


def trace(subject: Subject, device: Device, l2: str) -> tuple[Launch, ...]:
    """Kernels on a CUDA device, and outermost operators on any other."""
    cuda = isinstance(device, CudaDevice)
    device.wake()
    with contextlib.closing(traces.Trace(cuda=cuda)) as session:
        for _ in _few_calls():
            subject.prepare()
            device.synchronize()
            device.flush_l2(l2)
            device.synchronize()
            with session.call():
                subject.call()
                device.synchronize()
    # The first call under a profiler pays for setting it up.
    if not cuda:
        return summarise([_outermost(each) for each in traces.in_ranges(session.records(), "operator")[1:]], str)
    calls = [call.work for call in traces.calls(session.detailed_records())[1:] if call.complete and call.work]
    if not calls:
        raise GpuperfError("the profiler recorded no whole call from the device; CUPTI may be missing, or in use")
    return summarise(calls)


def functions(subject: Subject) -> tuple[Launch, ...]:
    """Each Python function's own time in a call, with that of the built-in ones that it calls."""
    seen: list[dict[str, float]] = []
    for _ in _few_calls():
        subject.prepare()
        profile = cProfile.Profile(builtins=False)
        profile.runcall(subject.call)
        seen.append(defaultdict(float))
        for row in profile.getstats():
            if isinstance(row.code, types.CodeType):
                seen[-1][_name_of(row.code)] += row.inlinetime
    return compact([Launch(name, 1, stats.median([each.get(name, 0.0) for each in seen])) for name in seen[-1]])


def _name_of(code: types.CodeType) -> str:
    is_ours = code.co_filename.startswith(str(loaded.OWN_FOLDER) + os.sep)  # It has called a built-in function.
    return "the timed function" if is_ours else f"{Path(code.co_filename).name}:{code.co_name}"


def summarise(
    calls: Sequence[Sequence[traces.Record]], shorten: Callable[[str], str] = kernel_names.short
) -> tuple[Launch, ...]:
    """Each distinct launch of a usual call, with its median time."""
    usual = max(statistics.multimode(map(len, calls)))
    seen: list[defaultdict[Launch, list[float]]] = []
    for call in (call for call in calls if len(call) == usual):
        seen.append(defaultdict(list))
        for record in call:
            seen[-1][_described(shorten(record.name), record.facts)].append((record.end_ns - record.start_ns) / 1e9)
    found = []
    for kind, times in seen[-1].items():
        time_s = stats.median([sum(each[kind]) for each in seen if kind in each])
        found.append(replace(kind, count=len(times), time_s=stats.rounded(time_s, 4)))
    return compact(found)


def compact(launches: Iterable[Launch]) -> tuple[Launch, ...]:
    """Longest first, with the shortest of very many as one."""
    ordered = sorted(launches, key=lambda each: -each.time_s)
    kept, rest = ordered[:MOST_KEPT], ordered[MOST_KEPT:]
    if rest:
        time_s = stats.rounded(sum(each.time_s for each in rest), 4)
        kept.append(Launch(OTHER_LAUNCHES, sum(each.count for each in rest), time_s))
    return tuple(kept)


def _described(name: str, facts: Mapping[str, Any]) -> Launch:
    def dims(key: str) -> str | None:
        return "x".join(map(str, facts[key])).removesuffix("x1").removesuffix("x1") if key in facts else None

    # Kineto gives an occupancy of 0 where it cannot work one out.
    occupancy = round(facts.get("est. achieved occupancy %") or 0) or None
    shared = facts.get("shared memory") or None
    return Launch(name, 1, 0.0, dims("grid"), dims("block"), facts.get("registers per thread"), shared, occupancy)


def _outermost(operators: Iterable[traces.Record]) -> list[traces.Record]:
    kept: list[traces.Record] = []
    for record in sorted(operators, key=lambda record: (record.start_ns, -record.end_ns)):
        if not kept or record.start_ns >= kept[-1].end_ns:
            kept.append(record)
    return kept
