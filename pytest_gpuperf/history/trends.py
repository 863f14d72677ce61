"""From run summaries to one trend for each benchmark on each device."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass, field, replace

import numpy as np

from .. import units
from ..errors import GpuperfError
from ..records import AnyEntry
from ..settings import Settings
from . import changes
from .layout import History
from .summaries import Point, RunSummary

STATUSES = ("slower", "drifting", "stepped up", "inconclusive", "incomparable", "ok", "gone")
MOST_MISSED = 10
"""Commits without a result, after which even a benchmark that still has a baseline counts as gone."""


@dataclass
class Trend:
    """Places are on the device's axis of commits."""

    device: str
    id: str
    points: dict[int, Point] = field(default_factory=dict)
    """By run number, oldest first."""
    entry: AnyEntry | None = None
    noise: float = 0.0
    steps: list[changes.Step] = field(default_factory=list)
    restarts: list[int] = field(default_factory=list)
    """Where the workload changed, so that times before and after are not comparable."""
    accepted: list[tuple[int, str]] = field(default_factory=list)
    upgrades: list[tuple[int, str]] = field(default_factory=list)
    """Where versions first differed from the baseline's."""
    drift: float | None = None
    status: str = "ok"

    @property
    def last(self) -> Point:
        return next(reversed(self.points.values()))

    @property
    def tolerance(self) -> float:
        return Settings.tolerance if self.last.tolerance is None else self.last.tolerance

    @property
    def old_ids(self) -> set[str]:
        ids = {key for point in self.points.values() for key in point.was}
        return ids.union(self.entry.was if self.entry else ()) - {self.id}

    def urgency(self) -> tuple[object, ...]:
        excess = self.last.figure / (self.last.baseline or self.last.figure) if self.status != "ok" else 0.0
        return STATUSES.index(self.status), -excess, units.in_order(self.id), self.device


class Trends:
    def __init__(self, history: History) -> None:
        self.runs: list[RunSummary] = []
        """Their points have moved to the trends."""
        self.axes: dict[str, list[int]] = defaultdict(list)
        """For each device, a run of each commit, oldest first."""
        self.places: dict[int, int] = {}
        """Each run's place on its device's axis."""
        self._trends: dict[tuple[str, str], Trend] = {}
        self._commits: dict[tuple[str, object], int] = {}
        for number, summary in enumerate(history.runs()):
            self.runs.append(replace(summary, points={}))
            for key, point in summary.points.items():
                self._trend(summary.device.key, key).points[number] = point
        self._place_runs()
        self._add_entries(history)
        self._follow_renames()
        for trend in self._trends.values():
            self._mark(trend)
            self._analyse(trend)

    def by_attention(self) -> list[Trend]:
        return sorted(self._trends.values(), key=Trend.urgency)

    def _trend(self, device: str, key: str) -> Trend:
        if (device, key) not in self._trends:
            self._trends[device, key] = Trend(device, key)
        return self._trends[device, key]

    def _place_runs(self) -> None:
        by_depth = all(run.depth is not None for run in self.runs)
        ages = [(run.depth if by_depth else 0, run.time, run.depth or 0, run.started or "") for run in self.runs]
        self.oldest_first = sorted(range(len(ages)), key=ages.__getitem__)
        for number in self.oldest_first:
            run = self.runs[number]
            axis = self.axes[run.device.key]
            self.places[number] = self._commits.setdefault((run.device.key, run.commit or number), len(axis))
            if self.places[number] == len(axis):
                axis.append(number)
        order = [(self.places[number], run.started or "") for number, run in enumerate(self.runs)]
        for trend in self._trends.values():
            trend.points = {number: trend.points[number] for number in sorted(trend.points, key=order.__getitem__)}

    def _add_entries(self, history: History) -> None:
        """The baselines know of what was accepted or renamed since the last run."""
        for device in self.axes:
            try:
                for key, entry in history.baselines(device).items():
                    self._trend(device, key).entry = entry
            except GpuperfError as error:
                history.damaged.append(str(error))

    def _follow_renames(self) -> None:
        def start(trend: Trend) -> float:
            return next((self.places[number] for number in trend.points), math.inf)

        for trend in sorted(self._trends.values(), key=lambda trend: (trend.entry is None, -start(trend))):
            olds = [old for key in trend.old_ids if (old := self._trends.get((trend.device, key)))]
            for old in sorted(olds, key=start, reverse=True):
                # An old name may since have been given to another test.
                earlier = [number for number in old.points if self.places[number] < start(trend)]
                trend.points = {number: old.points.pop(number) for number in earlier} | trend.points
        self._trends = {key: trend for key, trend in self._trends.items() if trend.points}

    def _mark(self, trend: Trend) -> None:
        """Find where the workload or the versions changed, and where a change was accepted."""
        before = None
        for number, point in trend.points.items():
            place = self.places[number]
            if point.versions_changed and point.versions_changed != (before and before.versions_changed):
                trend.upgrades.append((place, point.versions_changed))
            if before and before.workload and point.workload and before.workload != point.workload:
                trend.restarts.append(place)
            if before and point.accepted and (point.accepted, point.baseline) != (before.accepted, before.baseline):
                trend.accepted.append((self._commits.get((trend.device, point.accepted_commit), place), point.accepted))
            before = point
        last = trend.last
        baseline = trend.entry.baseline if trend.entry else None
        if not (baseline and baseline.reason):
            return
        held_to = last.baseline
        last.hold_to(baseline)
        if (baseline.reason, last.baseline) != (last.accepted, held_to):
            trend.accepted.append((self._commits.get((trend.device, baseline.commit), place), baseline.reason))
            if last.figure <= (last.baseline or 0.0) * (1 + trend.tolerance):
                last.verdict = "unchanged"

    def _analyse(self, trend: Trend) -> None:
        places, first = np.unique([self.places[number] for number in trend.points], return_index=True)
        logs = np.log([point.figure for point in trend.points.values()])
        if len(places) < len(logs):  # A commit counts once, however often it was run.
            logs = np.array([np.median(part) for part in np.split(logs, first[1:])])
        spans = itertools.pairwise([0, *np.searchsorted(places, trend.restarts).tolist(), len(logs)])
        found = [step._replace(at=start + step.at) for start, end in spans for step in changes.steps(logs[start:end])]
        since = int(np.searchsorted(places, max([0, *trend.restarts, *(place for place, _ in trend.accepted)])))
        recent = [step._replace(at=step.at - since) for step in found if step.at > since]
        trend.noise = changes.noise(logs)
        trend.drift = changes.drift(logs[since:], recent, trend.tolerance)
        trend.steps = [step._replace(at=int(places[step.at])) for step in found]
        trend.status = self._status(trend, recent)

    def _status(self, trend: Trend, recent: list[changes.Step]) -> str:
        number, last = next(reversed(trend.points.items()))
        commits_missed = len(self.axes[trend.device]) - 1 - self.places[number]
        if commits_missed >= (MOST_MISSED if trend.entry else 1):
            return "gone"
        if last.verdict == "slower":
            is_accepted = last.accepted_commit and last.accepted_commit == self.runs[number].commit
            return "ok" if is_accepted else "slower"
        if trend.drift:
            return "drifting"
        if recent and min(recent[-1].ratio, math.prod(step.ratio for step in recent[-2:])) > 1 + trend.tolerance:
            return "stepped up"
        return last.verdict if last.verdict in STATUSES else "ok"
