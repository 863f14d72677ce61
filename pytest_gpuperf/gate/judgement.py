"""What the gate concludes, and the stable codes for why."""

from __future__ import annotations

from dataclasses import dataclass, replace

from ..records import Note, Result, Verdict
from . import stats

REASONS: dict[str, tuple[Verdict, str]] = {
    "steady": ("unchanged", "Both sides are steady, and the time is within the tolerance"),
    "within-tolerance": ("unchanged", "Within the tolerance by stored numbers, on a noisy benchmark"),
    "race-level": ("unchanged", "A race against the old commit shows that it is within the tolerance"),
    "speedup-met": ("unchanged", "At least `min_speedup` times as fast as `versus`"),
    "within-budget": ("unchanged", "There is no baseline, and the budget is met"),
    "race-won": ("faster", "Faster than the old commit by more than the tolerance, in two pairs of processes"),
    "faster-beyond-noise": ("faster", "Faster than the baseline by more than noise explains"),
    "race-lost": ("slower", "Slower than the old commit by more than the tolerance, in two pairs of processes"),
    "outside-git": ("slower", "Slower than the baseline, and so is the old commit now"),
    "speedup-missed": ("slower", "Less than `min_speedup` times as fast as `versus`"),
    "slower-beyond-noise": ("slower", "Slower than the baseline by more than noise explains"),
    "over-budget": ("slower", "Every pass was over the budget"),
    "more-memory": ("slower", "Peak device memory grew by more than `memory_tolerance`"),
    "race-undecided": ("inconclusive", "The race's interval still includes the limit"),
    "races-disagree": ("inconclusive", "One pair of processes found it slower, and the other did not"),
    "only-here": ("inconclusive", "Slow in the test run, but not in a fresh process"),
    "no-race": ("inconclusive", "It needed a race, and that failed or was not allowed"),
    "speedup-undecided": ("inconclusive", "The interval of the speedup includes `min_speedup`"),
    "within-noise": ("inconclusive", "Over the tolerance, but noise could explain it"),
    "clocks": ("inconclusive", "Over the tolerance, but the GPU's clock is lower by as much"),
    "machine-faster": ("inconclusive", "The machine is faster than at the baseline, and the benchmark is not"),
    "spoiled": ("inconclusive", "The measurement cannot be trusted; its notes say why"),
    "no-baseline": ("new", "The device's baseline file has no entry for it"),
    "not-in-ref": ("new", "The commit of `--gpuperf-against` has no such benchmark"),
    "workload-changed": ("incomparable", "Parameters, inputs, method, L2 mode or thread count differ"),
}


@dataclass(frozen=True)
class Judgement:
    reason: str
    detail: str = ""
    old_s: float | None = None
    new_s: float | None = None
    interval: tuple[float, float] | None = None
    notes: tuple[Note, ...] = ()
    cause: str = ""

    @property
    def verdict(self) -> Verdict:
        return REASONS[self.reason][0]

    def adding(self, detail: str = "", *notes: Note) -> Judgement:
        return replace(self, detail="; ".join(filter(None, (self.detail, detail))), notes=(*self.notes, *notes))

    def applied_to(self, result: Result) -> Result:
        return replace(
            result,
            verdict=self.verdict,
            reason=self.reason,
            detail=self.detail,
            cause=self.cause,
            ratio=stats.rounded(self.new_s / self.old_s) if self.old_s and self.new_s else None,
            interval=tuple(map(stats.rounded, self.interval)) if self.interval else None,
            old_s=stats.rounded(self.old_s) if self.old_s else None,
            new_s=stats.rounded(self.new_s) if self.new_s else None,
            notes=tuple(dict.fromkeys((*result.notes, *self.notes))),
        )
