"""The trend page: one HTML file with everything in it."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .. import units
from ..history.summaries import RunSummary
from ..history.trends import STATUSES, Trend, Trends
from ..records import run_prefix
from . import commit_log, lines, pages

SPARK_POINTS = 60


def page(trends: Trends, source: str, problems: Sequence[str]) -> str:
    ordered = trends.by_attention()
    names = lines.short_names({trend.id for trend in ordered})
    counts = Counter(trend.status for trend in ordered)
    prefixes = sorted({run_prefix(run.run_id) for run in trends.runs})
    numbers = {prefix: number for number, prefix in enumerate(prefixes)}
    prefix_of = [numbers[run_prefix(run.run_id)] for run in trends.runs]
    axes = {device: [_commit(trends.runs[number]) for number in axis] for device, axis in trends.axes.items()}
    runs = [[trends.places[number], prefix] for number, prefix in enumerate(prefix_of)]
    rows = [_row(trend, names[trend.id], axes[trend.device], prefix_of) for trend in ordered]
    return pages.filled(
        "trends",
        ["chart"],
        source=source,
        problems=problems,
        run_count=units.plural(len(trends.runs), "run"),
        counts=[(status, counts[status]) for status in STATUSES if counts[status]],
        kernels=sorted({trend.last.kernel for trend in ordered}),
        devices=sorted(axes),
        prefixes=prefixes,
        shared={"runs": runs, "axes": axes, "rows": rows},
        series=map(_series, ordered),
        commits=commit_log.of(trends, ordered),
    )


def _commit(run: RunSummary) -> list[str]:
    return [(run.commit or "no commit")[:9], lines.printable(run.subject or ""), commit_log.day(run)]


def _row(trend: Trend, name: str, axis: list[list[str]], prefix_of: list[int]) -> dict[str, Any]:
    last = trend.last
    metrics = [f"{lines.printable(name)} {value:.4g}" for name, value in (last.metrics or {}).items()]
    return {
        "id": lines.printable(trend.id),
        "name": name,
        "kernel": last.kernel,
        "device": trend.device,
        "status": trend.status,
        "prefixes": sorted({prefix_of[number] for number in trend.points}),
        "latest": units.seconds(last.median_s) if last.median_s else f"work {last.figure:,.0f}",
        "change": units.change(last.figure / last.baseline) if last.baseline else "",
        "findings": "; ".join([*_why(trend).values(), *_findings(trend, axis), *metrics]),
        "spark": _spark([point.figure for point in trend.points.values()]),
    }


def _why(trend: Trend) -> dict[str, str]:
    found = (trend.last.why or {}) if trend.status == "slower" else {}
    return {reason: lines.printable(words) for reason, words in found.items()}


def _series(trend: Trend) -> dict[str, Any]:
    points, why = trend.points.values(), _why(trend)
    names = dict.fromkeys(name for point in points for name in point.metrics or ())
    figures = {
        "time": [point.median_s for point in points] if trend.last.median_s else None,
        "work": _where_it_changes([point.work for point in points]),
        "memory": _where_it_changes([point.peak_bytes for point in points]),
    }
    main = "time" if trend.last.median_s else "work"
    stretches = [list(each) for _, each in itertools.groupby(enumerate(trend.points), lambda pair: pair[1] - pair[0])]
    return {
        "device": trend.device,
        "runs": [(each[0][1], len(each)) for each in stretches],
        **figures,
        "main": main,
        "first": next((reason for reason in why if figures.get(reason)), main),
        "why": "; ".join(why.values()),
        "lines": commit_log.shown(trend.last.lines) if why else [],
        "baselines": _where_it_changes([point.baseline for point in points]) or [],
        "metrics": {lines.printable(name): [(point.metrics or {}).get(name) for point in points] for name in names},
        "noise": trend.noise,
        "steps": [(step.at, units.change(step.ratio)) for step in trend.steps],
        "restarts": trend.restarts,
        "accepted": [(place, lines.printable(reason)) for place, reason in trend.accepted],
    }


def _where_it_changes(values: Sequence[float | None]) -> list[tuple[int, float | None]] | None:
    return [(at, each) for at, each in enumerate(values) if not at or each != values[at - 1]] if any(values) else None


def _findings(trend: Trend, axis: list[list[str]]) -> Iterator[str]:
    """The latest of each kind. An upgrade at the last step is preferred, as its likely cause."""
    if trend.drift:
        yield f"drifted {units.change(trend.drift)}"
    since = 0
    if trend.steps:
        since, ratio = trend.steps[-1]
        yield f"{units.change(ratio)} at {axis[since][0]}"
    if trend.accepted and trend.accepted[-1][0] >= since:
        yield f"accepted: {lines.printable(trend.accepted[-1][1])}"
    if trend.upgrades:
        place, text = ([each for each in trend.upgrades if each[0] == since] or trend.upgrades)[-1]
        yield f"{lines.printable(text)} at {axis[place][0]}"


def _spark(times: list[float]) -> str:
    """Points for a 120 by 24 line. It spans at least 20%, so that noise looks flat."""
    size = math.ceil(len(times) / SPARK_POINTS)
    logs = np.log(np.median(np.reshape(times[len(times) % size :], (-1, size)), axis=1))
    heights = 12 - 22 * (logs - (logs.max() + logs.min()) / 2) / max(0.2, np.ptp(logs))
    return " ".join(f"{x:.0f},{y:.1f}" for x, y in zip(np.linspace(0, 120, len(logs)), heights, strict=True))
