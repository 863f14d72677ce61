"""What the gate concludes, and the stable codes for why."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .. import stats
from ..records import EXCUSED, JUDGED, Note, Result, Verdict


class Reason(NamedTuple):
    code: str
    verdict: Verdict
    meaning: str


REASONS: dict[str, Reason] = {}


def reason(code: str, verdict: Verdict, meaning: str) -> Reason:
    """Declare a reason code, beside the rule that gives it. The docs are made from these."""
    return REASONS.setdefault(code, Reason(code, verdict, meaning))


@dataclass(frozen=True)
class Judgement:
    reason: Reason
    detail: str = ""
    old_s: float | None = None
    new_s: float | None = None
    interval: tuple[float, float] | None = None
    notes: tuple[Note, ...] = ()
    cause: str = ""
    main_ratio: float | None = None

    @property
    def ratio(self) -> float | None:
        return self.new_s / self.old_s if self.old_s and self.new_s else None

    @property
    def least_ratio(self) -> float:
        return self.interval[0] if self.interval else self.ratio or 1.0

    @property
    def is_failing(self) -> bool:
        return self.verdict == "slower" and self.reason.code not in EXCUSED

    @property
    def verdict(self) -> Verdict:
        return self.reason.verdict

    def adding(self, detail: str = "", *notes: Note) -> Judgement:
        return replace(self, detail="; ".join(filter(None, (self.detail, detail))), notes=(*self.notes, *notes))

    def fields(self, *notes: Note) -> dict[str, Any]:
        """Its part of a ``Result``, given the measurement's own notes."""
        return {
            "verdict": self.verdict,
            "reason": self.reason.code,
            "detail": self.detail,
            "cause": self.cause,
            "ratio": self.ratio and stats.rounded(self.ratio),
            "main_ratio": self.main_ratio and stats.rounded(self.main_ratio),
            "interval": tuple(map(stats.rounded, self.interval)) if self.interval else None,
            "old_s": stats.rounded(self.old_s) if self.old_s else None,
            "new_s": stats.rounded(self.new_s) if self.new_s else None,
            "notes": tuple(dict.fromkeys((*notes, *self.notes))),
        }


def fails(result: Result, fail_on: Collection[str], *, strict: bool) -> bool:
    if any(note.code in fail_on for note in result.notes):
        return True
    if result.reason in EXCUSED:
        return result.reason in fail_on
    return result.verdict in fail_on or (strict and result.verdict in ("new", "incomparable"))


def is_answered(result: Result) -> bool:
    """Whether it was compared, or somebody has said that it need not be."""
    return result.verdict in JUDGED or result.reason == "allowed"
