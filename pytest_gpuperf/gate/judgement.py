"""Findings as one verdict, and which results fail their test."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .. import stats
from ..records import Finding, Note, Result
from ..work import Culprit
from .allowances import EVENTS

_BY_SEVERITY = ("slower", "incomparable", "new", "inconclusive", "waived", "faster", "unchanged")
NOT_COMPARED = ("no-baseline", "workload-changed", "unreliable", "not-confirmed")
"""What ``--gpuperf-strict`` fails. With any other reason a comparison was made, even if it could not tell."""


class Judgement(NamedTuple):
    findings: Sequence[Finding]
    cause: str = ""
    lines: tuple[Culprit, ...] = ()
    notes: tuple[Note, ...] = ()

    @property
    def timed(self) -> Finding:
        """On its time: against a baseline, a commit, ``versus`` or a budget. With no time, on its work."""
        return self.findings[0]

    @property
    def worst(self) -> Finding:
        return min(self.findings, key=lambda each: _BY_SEVERITY.index("waived" if each.waiver else each.verdict))

    def fields(self, remark: str = "") -> dict[str, Any]:
        """Its part of a ``Result``."""
        findings = tuple(map(_rounded, self.findings))
        timed, worst = findings[0], self.worst
        return {
            "verdict": worst.verdict,
            "reason": worst.waiver or worst.reason,
            "detail": "; ".join(filter(None, (*(each.detail for each in findings), remark))),
            "cause": self.cause,
            "lines": self.lines,
            "findings": findings,
            "ratio": timed.ratio and stats.rounded(timed.ratio),
            "main_ratio": timed.main_ratio,
            "interval": timed.interval,
            "old_s": None if timed.kind == "work" else timed.old,
            "new_s": None if timed.kind == "work" else timed.new,
        }


def _rounded(finding: Finding) -> Finding:
    if finding.kind == "memory" or finding.reason in EVENTS:
        return finding
    return replace(
        finding,
        old=finding.old and stats.rounded(finding.old),
        new=finding.new and stats.rounded(finding.new),
        interval=finding.interval and tuple(map(stats.rounded, finding.interval)),
    )


def fails(result: Result, fail_on: Collection[str], *, strict: bool) -> bool:
    if result.verdict == "unchanged" and "unchanged" in fail_on:
        return True
    words = {each.code for each in result.notes}
    for finding in result.findings:
        if finding.verdict != "unchanged":
            words |= {finding.waiver} if finding.waiver else {finding.verdict, finding.reason}
    return not words.isdisjoint([*fail_on, *(NOT_COMPARED if strict else ())])


def is_answered(result: Result) -> bool:
    """Whether it was compared, or somebody has said that it need not be."""
    return result.reason not in NOT_COMPARED and (result.verdict, result.reason) not in _INHERITED_UNGATED


_INHERITED_UNGATED = (("new", "inherited"), ("incomparable", "inherited"))
