"""What each commit did to a benchmark: the changes between one recorded commit and the next that are no noise."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from .. import units
from ..work import Culprit
from .summaries import Point
from .trends import Trend, Trends

LEAST = 1.01
"""Work and memory have no noise, but a smaller change is of no interest."""

SLACK = 2**17
"""Bytes that are added to both peaks, so that a change of a few is none."""


class Effect(NamedTuple):
    run: int
    words: str
    ratio: float
    """That of its largest change."""
    is_red: bool
    lines: tuple[Culprit, ...] = ()


def of(trends: Trends, trend: Trend) -> Iterator[Effect]:
    steps, accepted = dict(trend.steps), dict(trend.accepted)
    if trends.places[first := next(iter(trend.points))]:
        yield Effect(first, "new", 1.0, False)
    for (earlier, old), (run, new) in itertools.pairwise(trend.points.items()):
        place = trends.places[run]
        is_step = place in steps and place != trends.places[earlier]
        if old.workload and new.workload and old.workload != new.workload:
            yield Effect(run, "another workload", 1.0, new.verdict == "slower")
        elif changes := list(_changes(old, new, is_step=is_step)):
            words = [text for text, _ in changes] + ([f"accepted: {accepted[place]}"] if place in accepted else [])
            ratio = max((ratio for _, ratio in changes), key=lambda each: max(each, 1 / each))
            is_worse = ratio > 1 or not (new.why or {}).keys() <= (old.why or {}).keys()
            is_red = new.verdict == "slower" and is_worse and place not in accepted
            yield Effect(run, "; ".join(words), ratio, is_red, new.lines if new.lines != old.lines else ())


def _changes(old: Point, new: Point, *, is_step: bool) -> Iterator[tuple[str, float]]:
    if old.median_s and new.median_s:
        has_verdict = (_is_slow(old), old.baseline_s) != (_is_slow(new), new.baseline_s)
        if is_step or (has_verdict and _differ(old.median_s, new.median_s, 1 + (new.tolerance or 0))):
            ratio = new.median_s / old.median_s
            yield f"time {units.seconds(old.median_s)} -> {units.seconds(new.median_s)} ({units.change(ratio)})", ratio
    if old.work and new.work and _differ(old.work, new.work, LEAST):
        yield f"work {units.change(new.work / old.work)}", new.work / old.work
    if old.peak_bytes and new.peak_bytes and _differ(old.peak_bytes + SLACK, new.peak_bytes + SLACK, LEAST):
        yield (
            f"peak memory {units.size(old.peak_bytes)} -> {units.size(new.peak_bytes)}",
            new.peak_bytes / old.peak_bytes,
        )
    if new.why != old.why:
        for reason, words in (new.why or {}).items():
            if reason not in ("time", "work", "memory") and words != (old.why or {}).get(reason):
                yield words, 1.0


def _is_slow(point: Point) -> bool:
    return "time" in point.why if point.why else point.verdict == "slower"


def _differ(old: float, new: float, limit: float) -> bool:
    return not 1 / limit < new / old < limit
