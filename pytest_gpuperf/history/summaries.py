"""What a history keeps of each run."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..records import Commit, Count, DeviceInfo, Figure, Seconds, UnixTime, Verdict


@dataclass(kw_only=True, slots=True)  # Not frozen, which would double the time to read a long history.
class Point:
    """One benchmark in one run."""

    kernel: str
    median_s: Seconds
    verdict: Verdict
    versions_changed: str | None = None
    tolerance: Figure | None = None
    metrics: Mapping[str, float] | None = None
    workload: str | None = None
    """A digest."""
    baseline_s: Seconds | None = None
    """This and the rest are from its entry, after the run was recorded."""
    accepted: str | None = None
    accepted_commit: str | None = None
    was: tuple[str, ...] = ()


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
