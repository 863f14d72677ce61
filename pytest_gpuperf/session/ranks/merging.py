"""One result for each measurement, where ranks or subgroups have each taken it by themselves."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from ... import stats
from ...gate.judgement import fails
from ...records import RankTime, Result
from ...store.codec import from_json
from ..attempt import Attempt
from .departures import Said


class _Taken(NamedTuple):
    rank: int
    result: Result
    is_failing: bool


def merge(attempt: Attempt, said: Said) -> None:
    attempt.fail_on = attempt.fail_on.union(*(each.get("fail_on", ()) for each in said.values()))
    kept = [_worst(rivals, attempt.fail_on) for rivals in _rivals(said)]
    attempt.results = [each.result for each in kept]
    attempt.failing = [each.result for each in kept if each.is_failing]


def _rivals(said: Said) -> Iterator[list[_Taken]]:
    """Subgroups share one result. Ranks that measured alone do too, unless each has an id of its own."""
    by_name = defaultdict[str, list[_Taken]](list)
    for rank, each in said.items():
        for given, is_failing in each.get("results", ()):
            result = given if isinstance(given, Result) else from_json(Result, given)
            by_name[result.id.removeprefix(each["nodeid"])].append(_Taken(rank, result, is_failing))
    for taken in by_name.values():
        if in_step := [each for each in taken if each.result.ranks]:
            yield in_step
        else:
            for key in dict.fromkeys(each.result.id for each in taken):
                yield [each for each in taken if each.result.id == key]


def _worst(rivals: Sequence[_Taken], fail_on: frozenset[str]) -> _Taken:
    """The baseline is the slowest one's, so another may well be faster than that, or have another workload."""

    def badness(each: _Taken) -> tuple[bool, bool, float]:
        is_failing = each.is_failing and fails(each.result, fail_on - {"faster", "incomparable"}, strict=False)
        return is_failing, each.result.verdict != "incomparable", each.result.median_s

    worst = max(rivals, key=badness)
    if (result := worst.result).ranks or len(rivals) == 1:
        return worst
    ranks = tuple(RankTime(each.rank, stats.rounded(each.result.median_s)) for each in rivals)
    others = ", ".join(str(each.rank) for each in rivals if each.result.workload != result.workload)
    apart = f"rank {', '.join(others)} has another workload and is not compared; put the rank in its name" * bool(
        others
    )
    detail = "; ".join(filter(None, (result.detail, apart)))
    return worst._replace(result=replace(result, ranks=ranks, detail=detail))
