"""From run summaries to one trend for each benchmark on each device."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from .. import units
from ..errors import GpuperfError
from ..records import Entry, run_prefix
from ..settings import Settings
from . import changes
from .layout import History
from .summaries import RunSummary

STATUSES = ("slower", "drifting", "stepped up", "inconclusive", "incomparable", "ok", "gone")


class RunInfo(NamedTuple):
    commit: str
    subject: str
    time: int
    depth: int | None
    prefix: str
    started: str
    device: str


class Point(NamedTuple):
    run: int
    median_s: float
    baseline_s: float | None
    verdict: str
    workload: str | None
    accepted: str | None
    accepted_commit: str | None
    versions_changed: str | None
    metrics: Mapping[str, float] | None


@dataclass
class Trend:
    device: str
    id: str
    kernel: str = ""
    tolerance: float = Settings.tolerance
    points: list[Point] = field(default_factory=list)
    was: set[str] = field(default_factory=set)
    entry: Entry | None = None
    # What the analysis adds. Places are on the device's axis of commits.
    noise: float = 0.0
    steps: list[changes.Step] = field(default_factory=list)
    restarts: list[int] = field(default_factory=list)
    """Where the workload changed, so that times before and after are not comparable."""
    accepted: list[tuple[int, str]] = field(default_factory=list)
    upgrades: list[tuple[int, str]] = field(default_factory=list)
    """Where versions first differed from the baseline's."""
    drift: float | None = None
    status: str = "ok"


class Trends:
    def __init__(self, history: History) -> None:
        self.runs: list[RunInfo] = []
        self.device_names: dict[str, str] = {}
        self.axes: dict[str, list[int]] = defaultdict(list)
        """For each device, a run of each commit, oldest first."""
        self.places: dict[int, int] = {}
        """Each run's place on its device's axis."""
        self._trends: dict[tuple[str, str], Trend] = {}
        self._commits: dict[tuple[str, object], int] = {}
        self._latest: dict[tuple[str, str], tuple[int, int]] = {}
        for summary in history.runs():
            self._add(summary)
        self._place_runs()
        self._add_entries(history)
        self._follow_renames()
        for trend in self._trends.values():
            self._analyse(trend)

    def by_attention(self) -> list[Trend]:
        def excess(trend: Trend) -> float:
            last = trend.points[-1]
            return last.median_s / (last.baseline_s or last.median_s) if trend.status != "ok" else 0.0

        return sorted(
            self._trends.values(), key=lambda t: (STATUSES.index(t.status), -excess(t), units.in_order(t.id), t.device)
        )

    def _add(self, summary: RunSummary) -> None:
        number = len(self.runs)
        device = summary.device.key
        self.device_names[device] = summary.device.name or device
        info = (summary.commit or "", summary.subject or "", summary.time, summary.depth, run_prefix(summary.run_id))
        self.runs.append(RunInfo(*info, summary.started or "", device))
        age = (summary.time, summary.depth or 0)
        for key, row in summary.points.items():
            if (trend := self._trends.get((device, key))) is None:
                trend = self._trends[device, key] = Trend(device, key)
            optional = (row.workload, row.accepted, row.accepted_commit, row.versions_changed, row.metrics)
            trend.points.append(Point(number, row.median_s, row.baseline_s, row.verdict, *optional))
            trend.was.update(row.was)
            if age >= self._latest.get((device, key), age):
                self._latest[device, key] = age
                trend.kernel = row.kernel
                trend.tolerance = Settings.tolerance if row.tolerance is None else row.tolerance

    def _place_runs(self) -> None:
        by_depth = all(run.depth is not None for run in self.runs)
        ages = [(run.depth if by_depth else 0, run.time, run.depth or 0, run.started) for run in self.runs]
        seen = self._commits
        for number in sorted(range(len(ages)), key=ages.__getitem__):
            run = self.runs[number]
            if (key := (run.device, run.commit or number)) not in seen:
                seen[key] = len(self.axes[run.device])
                self.axes[run.device].append(number)
            self.places[number] = seen[key]
        for trend in self._trends.values():
            trend.points.sort(key=lambda point: (self.places[point.run], self.runs[point.run].started))

    def _add_entries(self, history: History) -> None:
        """The baselines know of what was accepted or renamed since the last run."""
        for device in self.device_names:
            try:
                entries = history.baselines(device)
            except GpuperfError as error:
                history.damaged.append(str(error))
                continue
            for key, entry in entries.items():
                trend = self._trends.setdefault((device, key), Trend(device, key, entry.kernel))
                trend.entry = entry
                trend.was.update(entry.was)

    def _follow_renames(self) -> None:
        def start(trend: Trend) -> float:
            return self.places[trend.points[0].run] if trend.points else math.inf

        for trend in sorted(self._trends.values(), key=lambda trend: (trend.entry is None, -start(trend))):
            olds = [old for key in trend.was - {trend.id} if (old := self._trends.get((trend.device, key)))]
            for old in sorted(olds, key=start, reverse=True):
                # An old name may since have been given to another test.
                earlier = [point for point in old.points if self.places[point.run] < start(trend)]
                if trend.points or trend.entry:
                    trend.points, old.points = earlier + trend.points, old.points[len(earlier) :]
        self._trends = {key: trend for key, trend in self._trends.items() if trend.points}

    def _analyse(self, trend: Trend) -> None:
        points = trend.points
        trend.upgrades += [
            (self.places[first.run], first.versions_changed) for first in points[:1] if first.versions_changed
        ]
        for before, after in itertools.pairwise(points):
            if before.workload and after.workload and before.workload != after.workload:
                trend.restarts.append(self.places[after.run])
            if after.versions_changed not in (None, before.versions_changed):
                trend.upgrades.append((self.places[after.run], str(after.versions_changed)))
            if after.accepted and (after.accepted, after.baseline_s) != (before.accepted, before.baseline_s):
                place = self._commits.get((trend.device, after.accepted_commit), self.places[after.run])
                trend.accepted.append((place, after.accepted))
        last, baseline = points[-1], trend.entry.baseline if trend.entry else None
        if baseline and baseline.reason and (baseline.reason, baseline.median_s) != (last.accepted, last.baseline_s):
            place = self._commits.get((trend.device, baseline.commit), self.places[last.run])
            trend.accepted.append((place, baseline.reason))
            covered = last.median_s <= baseline.median_s * (1 + trend.tolerance)
            verdict = "accepted" if covered else last.verdict
            points[-1] = last = last._replace(baseline_s=baseline.median_s, verdict=verdict)
        places, logs = self._by_commit(points)
        cuts = np.searchsorted(places, trend.restarts).tolist()
        spans = itertools.pairwise([0, *cuts, len(logs)])
        found = [step._replace(at=start + step.at) for start, end in spans for step in changes.steps(logs[start:end])]
        since = int(np.searchsorted(places, max([0, *trend.restarts, *(place for place, _ in trend.accepted)])))
        recent = [step._replace(at=step.at - since) for step in found if step.at > since]
        trend.noise, trend.drift = changes.noise(logs), changes.drift(logs[since:], recent, trend.tolerance)
        trend.steps = [step._replace(at=int(places[step.at])) for step in found]
        commits_missed = len(self.axes[trend.device]) - 1 - places[-1]
        if commits_missed >= (1 if trend.entry is None else 10):
            trend.status = "gone"
        elif last.accepted and last.accepted_commit == self.runs[last.run].commit and last.verdict == "slower":
            trend.status = "ok"
        elif last.verdict == "slower":
            trend.status = "slower"
        elif trend.drift:
            trend.status = "drifting"
        elif recent and min(recent[-1].ratio, math.prod(step.ratio for step in recent[-2:])) > 1 + trend.tolerance:
            trend.status = "stepped up"
        elif last.verdict in STATUSES:
            trend.status = last.verdict

    def _by_commit(self, points: list[Point]) -> tuple[Any, changes.Floats]:
        places = np.array([self.places[point.run] for point in points])
        logs = np.log([point.median_s for point in points])
        unique, first = np.unique(places, return_index=True)
        if len(unique) < len(places):
            logs = np.array([np.median(part) for part in np.split(logs, first[1:])])
        return unique, logs
