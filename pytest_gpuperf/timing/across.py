"""Making one measurement of those that ranks took in step."""

import dataclasses
from collections.abc import Iterable, Sequence

from .. import stats
from ..records import Note, RankTime, Reading
from ..store.codec import from_json
from .lockstep import Lockstep, Number


def slowest(
    lockstep: Lockstep, samples: Sequence[float], reading: Reading
) -> tuple[tuple[float, ...], Reading, tuple[RankTime, ...]]:
    """The slowest rank's samples and reading, and each rank's median."""
    medians = lockstep.share(reading.median_s)
    if not lockstep.active:
        return tuple(samples), reading, ()
    at = medians.index(max(medians))
    found: list[list[object]] = lockstep.share([samples, reading] if reading.median_s == medians[at] else [])
    ranks = tuple(map(RankTime, lockstep.members, map(stats.rounded, medians)))
    return from_json(tuple[float, ...], found[at][0]), from_json(Reading, found[at][1]), ranks


def notes(lockstep: Lockstep, own: Iterable[Note]) -> list[Note]:
    """Each code once. One that only some ranks have says which."""
    if not lockstep.active:
        return list(own)
    found: dict[str, tuple[Note, dict[int, None]]] = {}
    for rank, theirs in zip(lockstep.members, lockstep.share(list(own)), strict=True):
        for each in from_json(tuple[Note, ...], theirs):
            found.setdefault(each.code, (each, {}))[1][rank] = None
    return [
        each
        if len(ranks) == len(lockstep.members)
        else dataclasses.replace(each, text=f"on rank {', '.join(map(str, ranks))}: {each.text}")
        for each, ranks in found.values()
    ]


def most(lockstep: Lockstep, figure: Number | None) -> Number | None:
    return max((each for each in lockstep.share(figure) if each is not None), default=None)
