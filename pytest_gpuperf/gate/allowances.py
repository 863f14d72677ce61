"""What the allowances that name a benchmark come to."""

import math
from collections.abc import Iterable, Sequence

from ..records import Allowance, AnyEntry, Finding, Kind

EVENTS = ("waits", "graphs", "eager", "spills")
"""Findings on work that no time clears. Each is allowed by the term of its name."""
_ROUNDING = 1 + 1e-4


def unused(allowances: Iterable[Allowance], entry: AnyEntry | None) -> list[Allowance]:
    return [each for each in allowances if not (each.spent or (entry and each.file in entry.used))]


def with_bound(allowances: Iterable[Allowance], kind: Kind) -> list[Allowance]:
    return [each for each in allowances if _growth(each, kind)]


def _growth(allowance: Allowance, kind: Kind) -> float:
    return {"time": allowance.up_to, "work": allowance.up_to, "memory": allowance.memory}.get(kind) or 0.0


def bound(allowances: Iterable[Allowance], kind: Kind) -> float:
    """As a ratio. Within one change the largest counts. Changes that reached main apart build on each other."""
    largest: dict[str | None, float] = {}
    for each in allowances:
        largest[each.arrived] = max(largest.get(each.arrived, 0.0), _growth(each, kind))
    return math.prod(1 + growth for growth in largest.values())


def covers(allowances: Sequence[Allowance], finding: Finding, mains_part: float = 1.0) -> bool:
    """A lost race is within a bound that its interval reaches."""
    if finding.reason in EVENTS:
        return any((getattr(each, finding.reason) or 0) >= (finding.new or 0) for each in allowances)
    least = finding.interval[0] if finding.interval and finding.verdict == "slower" else finding.ratio
    most = bound(allowances, finding.kind)
    return least is not None and most > 1 and least / mains_part <= most * _ROUNDING


def admitting(allowances: Sequence[Allowance], verdict: str) -> list[Allowance]:
    """Where there is no baseline a bound will do, which may be for another device. A rename has missed its baseline."""
    if verdict != "new":
        return [each for each in allowances if each.admit == "changed"]
    return [each for each in allowances if each.admit in ("new", "changed") or not (each.admit or each.was)]


def reasons(allowances: Iterable[Allowance]) -> str:
    return "; ".join(dict.fromkeys(each.reason for each in allowances))
