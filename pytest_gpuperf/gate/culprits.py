"""Which of the project's lines have added the work, and words for what each has added. No verdict depends on this."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .. import units
from ..records import Finding
from ..work import FLOPS, OTHER_LINES, Culprit, Line
from . import pairing, weights
from .allowances import EVENTS
from .work import Sides

MOST_LINES = 5
MOST_NAMES = 3
MOST_SUSPECTS = 2
WORTH_A_LINE = 0.03
"""Of all that lines have added."""
WORTH_A_WORD = 0.1
"""Of what its line has added."""


@dataclass(eq=False)
class _Growth:
    old: Line | None
    new: Line
    is_edited: bool
    counts: Counter[str]
    """What it has added, or taken away. That includes the lines which it now calls more often."""
    followers: list["_Growth"] = field(default_factory=list)
    """The lines after it that do the same to larger operands."""
    gone: list[str] = field(default_factory=list)

    @property
    def has_other_operators(self) -> bool:
        return self.old is None or self.old.operators != self.new.operators


def name(sides: Sides | None, findings: Sequence[Finding]) -> tuple[Culprit, ...]:
    slower = [each for each in findings if each.verdict == "slower"]
    if sides is None or not slower:
        return ()
    reasons = {each.reason for each in slower}
    device = sides.new.device
    growths = _growths(sides)
    is_by_weight = not reasons <= {*EVENTS, "memory"}
    sizes = {each: sum(weights.of_counts(part.counts, device) for part in (each, *each.followers)) for each in growths}
    least = max(WORTH_A_LINE * sum(size for size in sizes.values() if size > 0), weights.weigh(sides.old) / 1000)
    heavy = sorted((each for each in growths if sizes[each] >= least and is_by_weight), key=lambda each: -sizes[each])
    chosen = [
        *_with_more(growths, "breaks", reasons & {"graphs", "eager"}),
        *_with_more(growths, "eager", reasons & {"eager"}),
        *_with_more(growths, "graphs", reasons & {"graphs"}),
        *_with_more(growths, "spills", reasons & {"spills"}),
        *heavy[:MOST_LINES],
        *_with_more(growths, "waits", reasons & {"waits"}),
        *_holding_more(growths, reasons & {"memory"}),
    ]
    # Where only lines that are as they were have grown, an edit elsewhere is the likely cause.
    edited = [each for each in growths if each.old is None or each.old.code != each.new.code]
    if not (
        chosen and (reasons & {"graphs", "eager", "spills"} or len(edited) > MOST_SUSPECTS or set(edited) & set(chosen))
    ):
        chosen = [*edited, *chosen]
    chosen = list(dict.fromkeys(chosen))[: 2 * MOST_LINES]
    _say_what_is_gone(chosen, sides)
    return tuple(_culprit(each, device, reasons) for each in chosen) or _heaviest(sides)


def _growths(sides: Sides) -> list[_Growth]:
    """In the order in which their lines first ran."""
    old = [line for line in sides.old.lines if line.file != OTHER_LINES]
    pairs = pairing.pair(old, sides.new.lines)
    # A line that the baseline lacks may be among its others, which are all lighter than those that it has.
    is_cut = len(old) < len(sides.old.lines)
    floor = min((_weight(line, sides) for line in old if line.operators), default=0.0) if is_cut else -1.0
    growths = []
    for before, line, is_edited in pairs:
        if before is None and _weight(line, sides) <= floor and not _has_event(line):
            before, is_edited = line, False
        counts = Counter(line.counts)
        counts.subtract(before.counts if before else {})
        growths.append(_Growth(before, line, is_edited, counts))
    _join_graphs(growths)
    _follow_operands(growths)
    _follow_calls(growths)
    return growths


def _weight(line: Line, sides: Sides) -> float:
    return weights.of_counts(line.counts, sides.new.device)


def _has_event(line: Line) -> bool:
    return any(line.counts.get(name) for name in (*EVENTS, "breaks"))


def _join_graphs(growths: Sequence[_Growth]) -> None:
    """Compiled work is on the line where its graph begins, so a graph break moves work without adding any."""
    starts: dict[tuple[str, str], _Growth] = {}
    for each in (each for each in growths if each.new.counts.get("graph_calls")):
        start = starts.setdefault((each.new.file, each.new.function), each)
        for key in each.counts.keys() - {"breaks", "waits", "graphs", "eager"} if start is not each else ():
            start.counts[key] += each.counts.pop(key)


def _follow_operands(growths: Sequence[_Growth]) -> None:
    """A cast or a padding makes the lines after it heavier, up to the first that is as it was."""
    cause = None
    for each in growths:
        if each.is_edited:
            cause = each if each.new.largest or each.new.counts.get("views") else cause
        elif each.new.counts.get("bytes") and not each.counts["bytes"]:
            cause = None
        elif cause and each.counts["bytes"] > 0 and not each.has_other_operators:
            cause.followers.append(each)


def _follow_calls(growths: Sequence[_Growth]) -> None:
    """A line that is as it was, and runs more often, is the doing of the outermost line that calls more."""
    for each in growths:
        callers = (growths[place] for place in each.new.callers if place < len(growths))
        calling_more = (one for one in callers if one.counts["own_calls"] > 0)
        caller = min(calling_more, key=lambda one: len(one.new.callers), default=None)
        is_run_more = not each.is_edited and (each.counts["operators"] > 0 or each.counts["python_calls"] > 0)
        if caller and is_run_more:
            for key in each.counts.keys() - {"own_calls"}:
                caller.counts[key] += each.counts.pop(key)


def _with_more(growths: Sequence[_Growth], count: str, has_failed: object) -> list[_Growth]:
    """Of equals, the deepest comes first: a graph break in a function is also one in its callers."""
    found = [each for each in growths if has_failed and each.counts[count] > 0]
    return sorted(found, key=lambda each: (-each.counts[count], -len(each.new.callers)))[:MOST_LINES]


def _holding_more(growths: Sequence[_Growth], has_failed: object) -> list[_Growth]:
    """The peak may have moved to another moment, so edited lines come first."""
    found = _with_more(growths, "peak_bytes", has_failed)
    found = [each for each in found if each.counts["peak_bytes"] >= WORTH_A_WORD * found[0].counts["peak_bytes"]]
    return sorted(found, key=lambda each: not each.is_edited)


def _say_what_is_gone(chosen: Sequence[_Growth], sides: Sides) -> None:
    """Only an operator that no line runs any more."""
    running = {name for line in sides.new.lines for name in line.operators}
    for line in sorted(sides.old.lines, key=lambda line: -_weight(line, sides)):
        near = [each for each in chosen if (each.new.file, each.new.function) == (line.file, line.function)]
        for each in [one for one in near if one.old is line] or near[:1]:
            each.gone += [name for name in line.operators if name not in running]
        running.update(line.operators if near else ())


def _heaviest(sides: Sides) -> tuple[Culprit, ...]:
    """Something that is not counted has changed, so this is only where to begin."""
    lines = [line for line in sides.new.lines if line.operators]
    if not lines:
        return ()
    line = max(lines, key=lambda line: _weight(line, sides))
    return (Culprit(line.file, line.number, line.code, "no line does more work; this one does the most"),)


def _culprit(growth: _Growth, device: str, reasons: set[str]) -> Culprit:
    amounts = list(_amounts(growth.counts, device))
    if growth.counts["peak_bytes"] > 0 and "memory" in reasons:
        amounts.append(f"+{units.size(growth.counts['peak_bytes'])} at the peak")
    parts = [*_events(growth, reasons), ", ".join(amounts), *_operators(growth)]
    if growth.followers:
        later = Counter[str]()
        for each in growth.followers:
            later.update(each.counts)
        parts.append(f"in {units.plural(len(growth.followers), 'later line')}, {', '.join(_amounts(later, device))}")
    added = "; ".join(filter(None, parts)) or ("edited, with no more work" if growth.old else "new")
    return Culprit(growth.new.file, growth.new.number, growth.new.code, added)


def _events(growth: _Growth, reasons: set[str]) -> Iterator[str]:
    counts = growth.counts
    if counts["breaks"] > 0:
        yield "a new graph break"
    elif counts["graphs"] > 0 and "graphs" in reasons:
        yield f"compiled into {units.plural(growth.new.counts.get('graphs', 0), 'graph')}"
    if counts["eager"] > 0 and "eager" in reasons:
        yield "runs eagerly"
    if counts["spills"] > 0 and "spills" in reasons:
        yield f"its kernel spills {counts['spills']} more bytes a thread"
    if counts["waits"] > 0 and "waits" in reasons:
        yield "a new wait for the host" if counts["waits"] == 1 else f"{counts['waits']} new waits for the host"


def _amounts(counts: Counter[str], device: str) -> Iterator[str]:
    weighed = {name: count * weights.of(device).get(name, 0.0) for name, count in counts.items() if count > 0}

    def matters(*names: str) -> bool:
        part = sum(weighed.get(name, 0.0) for name in names)
        return sum(counts[name] for name in names) > 0 and part >= WORTH_A_WORD * sum(weighed.values())

    for name, noun in (
        ("operators", "operator"),
        ("kernels", "kernel"),
        ("replayed", "replayed launch"),
        ("copies", "transfer"),
    ):
        if counts[name] > 0:
            yield f"+{units.plural(counts[name], noun)}"
    if counts["bytes"] >= 1000 or matters("bytes"):
        yield f"+{units.metric(counts['bytes'], 'B')} moved"
    if matters(*FLOPS):
        yield f"+{units.metric(sum(counts[name] for name in FLOPS), 'FLOP')}"
    for name, noun in (("views", "view"), ("python_calls", "Python call")):
        if matters(name):
            yield f"+{units.plural(counts[name], noun)}"


def _operators(growth: _Growth) -> Iterator[str]:
    old, new = growth.old, growth.new
    if old and old.largest and new.largest and old.largest != new.largest and not growth.has_other_operators:
        yield f"{old.largest} -> {new.largest}"
    added = [name for name in new.operators if name not in (old.operators if old else ())]
    if added and not new.counts.get("breaks"):
        yield f"{'now runs' if old else 'runs'} {units.some(added, MOST_NAMES)}"
    if gone := [name for name in growth.gone if name.removesuffix("_backward") not in set(growth.gone) - {name}]:
        yield f"{units.some(gone, MOST_NAMES)} {'is' if len(gone) == 1 else 'are'} gone"
