"""Which line of an old count each line of a new one is. Lines move, and are renamed and edited."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from ..work import Line

MOST_EDITED = 50
"""In one function. With more, lines are not paired by their likeness."""


class Pair(NamedTuple):
    old: Line | None
    new: Line
    is_edited: bool
    """It is new, or has other text and other work."""


def pair(old: Sequence[Line], new: Sequence[Line]) -> list[Pair]:
    """A pair for each new line, in their order."""
    found: dict[int, Pair] = {}
    left = list(old)
    by_number = sorted(range(len(new)), key=lambda place: new[place].number or 0)
    for key in _SAME:
        waiting = _grouped(left, key)
        for place in by_number:
            if place not in found and waiting[key(new[place])]:
                found[place] = Pair(waiting[key(new[place])].pop(0), new[place], False)
        left = [line for lines in waiting.values() for line in lines]
    waiting = _grouped(left, _function)
    unpaired = [place for place in by_number if place not in found]
    for place, line in _likest(waiting, {place: new[place] for place in unpaired}):
        if place not in found and line in waiting[_function(line)]:
            waiting[_function(line)].remove(line)
            found[place] = Pair(line, new[place], True)
    return [found.get(place) or Pair(None, line, True) for place, line in enumerate(new)]


def _function(line: Line) -> Hashable:
    return line.file, line.function


def _work(line: Line) -> Hashable:
    counts = {name: count for name, count in line.counts.items() if name != "peak_bytes"}
    return tuple(sorted(counts.items())), tuple(sorted(line.operators.items()))


_SAME: tuple[Callable[[Line], Hashable], ...] = (
    lambda line: (_function(line), line.code, _work(line)),
    lambda line: (_function(line), line.code),
    lambda line: (_function(line), _work(line)),
    lambda line: line.code,
    _work,
)


def _grouped(lines: Sequence[Line], key: Callable[[Line], Hashable]) -> defaultdict[Hashable, list[Line]]:
    groups = defaultdict(list)
    for line in sorted(lines, key=lambda line: line.number or 0):
        groups[key(line)].append(line)
    return groups


def _likest(old: defaultdict[Hashable, list[Line]], new: dict[int, Line]) -> list[tuple[int, Line]]:
    """Each new line with each old one of its function, the most alike first."""
    both = [(place, line) for place in new for line in old[_function(new[place])][:MOST_EDITED]]
    return sorted(both, key=lambda each: -_likeness(each[1], new[each[0]]))


def _likeness(old: Line, new: Line) -> float:
    shared = len(old.operators.keys() & new.operators.keys()) / max(len(old.operators), 1)
    return shared + difflib.SequenceMatcher(None, old.code, new.code).ratio()
