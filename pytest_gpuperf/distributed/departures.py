"""How a rank left a test or a measurement, and what the others' ways of leaving mean for it."""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from . import groups


class Departure(NamedTuple):
    outcome: Literal["passed", "skipped", "failed", "xfailed"]
    cause: str
    was_abandoned: bool = False
    """It left only because another had."""
    may_fail: bool = False
    counts: Mapping[str, int] = {}
    """How many operations it began in each group during the test."""
    is_uneven: bool = False
    """It sends and receives, so ranks may rightly differ in their counts."""


class Abandoned(Exception):
    """Another rank has gone."""

    def __init__(self, theirs: Departure) -> None:
        super().__init__(theirs.cause)
        self.departure = Departure("skipped" if theirs.outcome == "skipped" else "failed", theirs.cause, True)


def unanswering(gone: Mapping[int, Departure]) -> Departure | None:
    """A rank that went without joining a collective that others have begun. The next test's would be paired with it."""
    # gloo counts sends too, which a test that is well may do without some of its ranks.
    is_unwell = any(each.outcome == "failed" or each.was_abandoned for each in gone.values())
    if any(each.is_uneven for each in gone.values()) or not (is_unwell or groups.waits_on_device()):
        return None
    for name, (ranks, _) in groups.counts().items():
        members = [gone[rank] for rank in ranks if rank in gone]
        for each in members:
            if each.outcome != "passed" and any(each.counts.get(name, 0) < o.counts.get(name, 0) for o in members):
                return each
    return None


def imposed(own: Departure, gone: Mapping[int, Departure], partners: Collection[int]) -> Departure | None:
    """How the test must end on this rank because of the others, if not as it did."""
    failed = [each for each in gone.values() if each.outcome == "failed"]
    if failed and (own.outcome != "failed" or own.was_abandoned):
        is_excused = all(each.may_fail or each.was_abandoned for each in failed)
        is_expected = is_excused and any(each.may_fail for each in failed)
        return Departure("xfailed" if is_expected else "failed", failed[0].cause)
    if own.was_abandoned:
        return own
    skipped = [gone[rank] for rank in sorted(partners) if gone[rank].outcome == "skipped"]
    return skipped[0] if skipped and own.outcome == "passed" else None
