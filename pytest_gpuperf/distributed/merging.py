"""One result for each measurement, where ranks or subgroups have each taken it by themselves."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from .. import stats
from ..gate.judgement import fails
from ..records import RankTime, Result

_EXPECTED = {"faster", "incomparable", "workload-changed"}


@dataclass(frozen=True)
class Measured:
    """By one rank, in one test."""

    test_id: str
    results: tuple[Result, ...]
    failing: tuple[str, ...]
    """The ids of those that fail the test."""
    fail_on: tuple[str, ...]


class Taken(NamedTuple):
    rank: int
    result: Result
    is_failing: bool


def merge(by_rank: Mapping[int, Measured]) -> tuple[list[Taken], frozenset[str]]:
    """Returns the results that are kept, and whatever fails the test on any rank."""
    fail_on = frozenset(word for each in by_rank.values() for word in each.fail_on)
    return [_worst(rivals, fail_on) for rivals in _rivals(by_rank)], fail_on


def _rivals(by_rank: Mapping[int, Measured]) -> Iterator[list[Taken]]:
    """Subgroups share one result. Ranks that measured alone do too, unless each has an id of its own."""
    by_name = defaultdict[str, list[Taken]](list)
    for rank, measured in by_rank.items():
        for result in measured.results:
            by_name[result.id.removeprefix(measured.test_id)].append(Taken(rank, result, result.id in measured.failing))
    for taken in by_name.values():
        if in_step := [each for each in taken if each.result.ranks]:
            yield in_step
        else:
            for key in dict.fromkeys(each.result.id for each in taken):
                yield [each for each in taken if each.result.id == key]


def _worst(rivals: Sequence[Taken], fail_on: frozenset[str]) -> Taken:
    """The baseline is the slowest one's, so another may well be faster than that, or have another workload."""

    def badness(each: Taken) -> tuple[bool, bool, float]:
        is_failing = each.is_failing and fails(each.result, fail_on - _EXPECTED, strict=False)
        return is_failing, each.result.verdict != "incomparable", each.result.median_s or each.result.ratio or 0.0

    worst = max(rivals, key=badness)
    result = worst.result
    if result.ranks or len(rivals) == 1 or result.median_s is None:
        return worst
    result = replace(result, ranks=tuple(RankTime(each.rank, stats.rounded(each.result.time_s)) for each in rivals))
    if others := ", ".join(str(each.rank) for each in rivals if each.result.workload != result.workload):
        apart = f"rank {others} has another workload and is not compared; put the rank in its name"
        result = replace(result, detail="; ".join(filter(None, (result.detail, apart))))
    return worst._replace(result=result)
