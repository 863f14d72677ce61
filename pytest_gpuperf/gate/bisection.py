"""Finding the commit that slowed a benchmark, given a way to time any commit against a good one."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class Found(NamedTuple):
    commits: Sequence[str]
    """The last is slow. Any before it could not be timed."""
    before: float
    after: float


def search(
    commits: Sequence[str], known: Mapping[str, float], limit: float, ratio: Callable[[str], float | None]
) -> Found:
    """``commits`` are oldest first, and the last is known to be over ``limit``."""
    good, bad, ratios, broken = -1, len(commits) - 1, dict(known), set[int]()
    while untried := [place for place in range(good + 1, bad) if place not in broken]:
        place = untried[len(untried) // 2]
        if (found := ratio(commits[place])) is None:
            broken.add(place)
            continue
        ratios[commits[place]] = found
        good, bad = (good, place) if found > limit else (place, bad)
    return Found(commits[good + 1 : bad + 1], ratios[commits[good]] if good >= 0 else 1.0, ratios[commits[bad]])
