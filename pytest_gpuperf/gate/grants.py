"""What the allowances that name a benchmark come to."""

import math
from collections.abc import Iterable, Sequence

from ..records import Allowance, Entry


def unused(grants: Iterable[Allowance], entry: Entry | None) -> list[Allowance]:
    return [grant for grant in grants if not (grant.spent or (entry and grant.file in entry.used))]


def of_main(grants: Iterable[Allowance], entry: Entry | None, of: str) -> list[Allowance]:
    """Those with such a bound that main has merged, and not yet recorded."""
    return [grant for grant in unused(grants, entry) if grant.of_main and getattr(grant, of)]


def bound(grants: Sequence[Allowance], of: str = "up_to") -> float:
    """As a ratio. Within one change the largest counts. Changes that reached main apart build on each other."""
    largest: dict[str | None, float] = {}
    for grant in grants:
        largest[grant.arrived] = max(largest.get(grant.arrived, 0.0), getattr(grant, of) or 0.0)
    return math.prod(1 + each for each in largest.values())


def admitting(grants: Sequence[Allowance], verdict: str) -> list[Allowance]:
    """Where there is no baseline a bound will do, which may be for another device. A rename has missed its baseline."""
    if verdict != "new":
        return [each for each in grants if each.admit == "changed"]
    return [each for each in grants if each.admit in ("new", "changed") or not (each.admit or each.was)]


def reasons(grants: Iterable[Allowance]) -> str:
    return "; ".join(dict.fromkeys(grant.reason for grant in grants))
