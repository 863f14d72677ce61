"""Allowances: files in which a pull request approves its own slowdown, or admits what cannot be compared."""

from dataclasses import replace

from ... import units
from ...records import Allowance
from .. import grants
from ..evidence import Case, Evidence
from ..judgement import Judgement, reason
from . import comparable

ALLOWED = reason(
    "allowed", "slower", "Within an allowance, so it does not fail. One can also admit `new` and `incomparable`"
)


def own(case: Case, of: str) -> list[Allowance]:
    """Main's allowances are for main's changes, even before they have been used."""
    return [each for each in grants.unused(case.grants, case.entry) if getattr(each, of) and not each.of_main]


def _for_time(case: Case, judgement: Judgement) -> list[Allowance]:
    return [each for each in own(case, "up_to") if not (each.with_main and judgement.main_ratio)]


def bound(case: Case, judgement: Judgement) -> float:
    """As a ratio to the baseline."""
    return grants.bound(_for_time(case, judgement)) * (judgement.main_ratio or 1)


def amend(case: Case, evidence: Evidence, judgement: Judgement) -> Judgement:
    given = _for_time(case, judgement)
    if not (judgement.is_failing and given) or judgement.least_ratio > bound(case, judgement) * (1 + 1e-9):
        return judgement
    text = f"allowed up to {units.percent(grants.bound(given) - 1)}: {grants.reasons(given)}"
    return replace(judgement, reason=ALLOWED).adding(text)


def admit(case: Case, evidence: Evidence, judgement: Judgement) -> Judgement:
    given = grants.admitting(grants.unused(case.grants, case.entry), judgement.verdict)
    if judgement.verdict not in ("new", "incomparable") or not given:
        return judgement
    why = ALLOWED._replace(verdict=judgement.verdict)
    return replace(judgement, reason=why).adding(f"allowed: {grants.reasons(given)}")


def explain(case: Case, evidence: Evidence, judgement: Judgement) -> Judgement:
    """Say why an allowance that names it has not helped."""
    if judgement.reason == comparable.NO_BASELINE and case.grants:
        last = case.grants[-1]
        if last.spent or last.was:
            return judgement.adding(
                f"{last.file} " + ("is used up" if last.spent else f"finds no entry for {last.was}")
            )
    if not judgement.is_failing or not (named := [each for each in case.grants if not each.of_main]):
        return judgement
    if given := own(case, "up_to"):
        return judgement.adding(f"{given[-1].file} allows up to {units.percent(grants.bound(given) - 1)} more time")
    fresh = grants.unused(named, case.entry)
    return judgement.adding(f"{fresh[-1].file} gives no up_to" if fresh else f"{named[-1].file} is used up")
