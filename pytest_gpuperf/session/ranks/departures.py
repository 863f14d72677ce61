"""How a rank left a test, and what the others' ways of leaving mean for it."""

from collections.abc import Collection, Mapping
from typing import Any

import pytest

from ...distributed import groups
from ...distributed.team import Abandoned, Departure
from ...errors import GpuperfError, first_line

Said = Mapping[int, dict[str, Any]]
"""What each rank posted as it left."""


def of(rank: int, error: BaseException | None) -> Departure:
    who = f"rank {rank}"
    if error is None:
        return Departure("passed", f"{who} finished the test")
    if isinstance(error, Abandoned):
        return Departure("skipped" if error.departure.outcome == "skipped" else "failed", error.departure.cause)
    if isinstance(error, (pytest.skip.Exception, pytest.xfail.Exception)):
        return Departure("skipped", f"{who} skipped: {error}")
    if isinstance(error, (GpuperfError, pytest.fail.Exception)):
        return Departure("failed", f"{who} failed: {first_line(error).removeprefix('gpuperf: ')}")
    kind = type(error).__name__
    return Departure("failed", f"{who} raised {kind}" + f": {first_line(error)}" * bool(str(error).strip()))


def unanswering(said: Said, gone: Mapping[int, Departure]) -> int | None:
    """A rank that went without joining a collective that others have begun. The next test's would be paired with it."""
    if any(each.get("is_uneven") for each in said.values()):
        return None
    # gloo counts sends too, which a test that is well may do without some of its ranks.
    is_unwell = any(each.outcome == "failed" for each in gone.values()) or any(
        each.get("was_abandoned") for each in said.values()
    )
    for name, (ranks, _) in groups.counts().items() if is_unwell or groups.waits_on_device() else ():
        counts = {rank: said.get(rank, {}).get("counts", {}).get(name, 0) for rank in ranks}
        behind = (rank for rank in ranks if counts[rank] < max(counts.values()) and gone[rank].outcome != "passed")
        if (found := next(behind, None)) is not None:
            return found
    return None


def shared(
    rank: int, error: BaseException | None, said: Said, gone: Mapping[int, Departure], partners: Collection[int]
) -> BaseException | None:
    """What the test must end with on this rank because of the others, in place of ``error``."""
    failed = [at for at in sorted(gone) if gone[at].outcome == "failed"]
    if failed and (gone[rank].outcome != "failed" or isinstance(error, Abandoned)):
        excused = [said[at] for at in failed if said[at].get("may_fail") or said[at].get("was_abandoned")]
        if len(excused) == len(failed) and any(each.get("may_fail") for each in excused):
            return pytest.xfail.Exception(gone[failed[0]].cause)
        return pytest.fail.Exception(f"gpuperf: {gone[failed[0]].cause}", pytrace=False)
    if isinstance(error, Abandoned):
        return pytest.skip.Exception(gone[rank].cause)
    skipped = [gone[at] for at in sorted(partners) if gone[at].outcome == "skipped"]
    return pytest.skip.Exception(skipped[0].cause) if skipped and error is None else None
