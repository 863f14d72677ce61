"""Which rank, if any, holds the others up."""

from collections.abc import Sequence

from .. import stats
from ..records import RankTime

CLEARLY = 0.05
"""Of the call's time."""
MOSTLY = 0.7
"""Of the calls that were looked at."""


def lead(figures: Sequence[float], at: int) -> float:
    """Of one rank's figure over the largest of the others'."""
    return figures[at] - max((*figures[:at], *figures[at + 1 :]))


def of(
    members: Sequence[int], medians_s: Sequence[float], lateness_s: Sequence[Sequence[float]]
) -> tuple[tuple[RankTime, ...], int | None]:
    """``lateness_s`` has a row for each call that was looked at, and in it a figure for each member."""
    late = {
        rank: stats.rounded(stats.median(each), 3)
        for rank, each in zip(members, zip(*lateness_s, strict=True), strict=False)
    }
    ranks = tuple(map(RankTime, members, map(stats.rounded, medians_s), map(late.get, members)))
    rows = lateness_s or [medians_s]
    for at, rank in enumerate(members):
        leads = [lead(row, at) for row in rows]
        if stats.median(leads) > CLEARLY * max(medians_s) and sum(s > 0 for s in leads) >= MOSTLY * len(rows):
            return ranks, rank
    return ranks, None
