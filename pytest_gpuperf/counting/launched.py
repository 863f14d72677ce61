"""From the stand-in's log of one call to its part of that call's ``Work``."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import torch

from .. import kernel_names
from ..work import GENERATED, GRAPH, OTHER_LINES, Launched, Line, Work
from .operands import digest

TOTALS = ("launches", "replayed", "spills", "peak_bytes")
MOST_REGISTERS = 255
REGISTERS_A_BLOCK = 65536
USUAL_STACK_BYTES = 64
MOST_LAUNCHES = 100
"""Different ones. The rest are stored as one, with a hash of them all."""


def added(work: Work, log: Sequence[str], trials: Sequence[str], peak_bytes: int | None) -> Work:
    """``trials`` is the log of a call in which Triton's autotuners tried every candidate."""
    launches = _gathered(log, trials)
    spills = {(each.name, each.code): each.spills for each in launches if each.spills}
    lines = list(work.lines)
    for (name, _), spilled in spills.items():
        _put(lines, (name, GENERATED, GRAPH), "spills", spilled)
    _put(lines, (GRAPH,), "replayed", _replayed(log))
    totals = {
        "launches": sum(each.count for each in launches),
        "replayed": _replayed(log),
        "spills": sum(spills.values()),
        "peak_bytes": work.of("peak_bytes") if peak_bytes is None else peak_bytes,
    }
    most = work.most and _with(work.most, totals)
    return replace(work, counts=_with(work.counts, totals), most=most, lines=tuple(lines), launches=_cut(launches))


def without(recorded: Work, counted: Work) -> Work:
    """What was recorded on a target, as far as it can be held against a call that was only counted."""
    if not recorded.launches:
        return recorded
    return replace(recorded, counts=_with(recorded.counts, {name: counted.of(name) for name in TOTALS}), otherwise=None)


def _with(counts: Mapping[str, int], more: Mapping[str, int]) -> dict[str, int]:
    return {name: count for name, count in sorted({**counts, **more}.items()) if count}


def _put(lines: list[Line], runs: Sequence[str], name: str, amount: int) -> None:
    """On the first line that runs one of these."""
    places = (place for each in runs for place, line in enumerate(lines) if each in line.operators)
    if (place := next(places, None)) is not None:
        line = lines[place]
        lines[place] = replace(line, counts=_with(line.counts, {name: line.counts.get(name, 0) + amount}))


def _replayed(log: Sequence[str]) -> int:
    """A graph's launches are between braces."""
    depth = total = 0
    for line in log:
        depth += {"{": 1, "}": -1}.get(line, 0)
        total += depth > 0 and "\t" in line
    return total


def _gathered(log: Sequence[str], trials: Sequence[str]) -> list[Launched]:
    """Those compiled in this run come first."""
    tried = set(_parsed(trials))
    counts = Counter[Launched]()
    for launch in _parsed(log):
        counts[replace(launch, count=1)] += launch.count
    found = []
    for launch, count in counts.items():
        rivals = sorted({str(each.code) for each in tried if each.name == launch.name and each.registers})
        found.append(replace(launch, count=count, candidates=digest(rivals) if len(rivals) > 1 else None))
    return sorted(found, key=lambda each: (not each.registers, each.name, repr(each)))


def _parsed(log: Iterable[str]) -> Iterator[Launched]:
    for line, count in Counter(line for line in log if "\t" in line).items():
        symbol, arguments, *rest = line.split("\t")
        launch = Launched(name=symbol, count=count, arguments=arguments.strip() or None)
        if not rest:
            yield launch
            continue
        grid, block, shared_bytes, code, registers, stack_bytes = rest
        name = torch._C._demangle(symbol) if symbol.startswith("_Z") else symbol
        yield replace(
            launch,
            name=kernel_names.short(name),
            grid=re.sub(r"(,1)+$", "", grid),
            block=re.sub(r"(,1)+$", "", block),
            code=digest([name if code == "0" else code]),
            registers=int(registers) or None,
            spills=int(stack_bytes) if _has_spilled(int(stack_bytes), int(registers), block) else None,
            shared_bytes=int(shared_bytes) or None,
        )


def _has_spilled(stack_bytes: int, registers: int, block: str) -> bool:
    """A kernel that has registers to spare may keep a little on its stack, as for a sine."""
    threads = math.prod(map(int, block.split(",")))
    most = min(MOST_REGISTERS, REGISTERS_A_BLOCK // threads // 8 * 8)
    return stack_bytes > (0 if registers >= most else USUAL_STACK_BYTES)


def _cut(launches: Sequence[Launched]) -> tuple[Launched, ...]:
    kept, rest = launches[:MOST_LAUNCHES], launches[MOST_LAUNCHES:]
    others = Launched(name=OTHER_LINES, count=sum(each.count for each in rest), code=digest(map(repr, rest)))
    return (*kept, others) if rest else tuple(kept)
