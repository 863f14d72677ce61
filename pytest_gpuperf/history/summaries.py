"""What a history keeps of each run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..gate import count_entries
from ..records import AnyBaseline, Commit, Count, CountBaseline, DeviceInfo, Figure, Ratio, Seconds, UnixTime, Verdict
from ..work import Culprit


@dataclass(kw_only=True, slots=True)  # Not frozen, which would double the time to read a long history.
class Point:
    """One benchmark in one run."""

    kernel: str
    median_s: Seconds | None = None
    work: Ratio | None = None
    """Its weight. A run of counts has this, and no time."""
    peak_bytes: Count | None = None
    verdict: Verdict
    why: Mapping[str, str] | None = None
    """Words for each finding that was slower, by ``time``, ``work``, ``memory`` or another reason."""
    lines: tuple[Culprit, ...] = ()
    versions_changed: str | None = None
    tolerance: Figure | None = None
    metrics: Mapping[str, float] | None = None
    workload: str | None = None
    """A digest."""
    baseline_s: Seconds | None = None
    """This and the rest are from its entry, after the run was recorded."""
    baseline_work: Ratio | None = None
    accepted: str | None = None
    accepted_commit: str | None = None
    was: tuple[str, ...] = ()

    @property
    def figure(self) -> float:
        return self.median_s or self.work or 1.0

    @property
    def baseline(self) -> float | None:
        return self.baseline_s or self.baseline_work

    def hold_to(self, baseline: AnyBaseline) -> None:
        self.baseline_s = baseline.median_s
        self.baseline_work = count_entries.weight(baseline.work) if isinstance(baseline, CountBaseline) else None


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    run_id: str
    started: str | None = None
    commit: Commit | None
    subject: str | None = None
    time: UnixTime
    depth: Count | None = None
    """The number of commits up to its own."""
    device: DeviceInfo
    versions: Mapping[str, str] = field(default_factory=dict)
    points: Mapping[str, Point]
