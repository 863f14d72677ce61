"""The trend page: one HTML file with everything in it."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, timezone
from typing import Any

import numpy as np

from .. import units
from ..history.trends import STATUSES, Trend, Trends
from . import lines, pages

SPARK_POINTS = 60


def page(trends: Trends, source: str, problems: Sequence[str]) -> str:
    ordered = trends.by_attention()
    names, counts = lines.short_names({trend.id for trend in ordered}), Counter(trend.status for trend in ordered)
    prefixes = sorted({run.prefix for run in trends.runs})
    numbers = {prefix: number for number, prefix in enumerate(prefixes)}
    prefix_of = [numbers[run.prefix] for run in trends.runs]
    axes = {device: [_commit(trends, number) for number in axis] for device, axis in trends.axes.items()}
    runs = [[trends.places[number], prefix] for number, prefix in enumerate(prefix_of)]
    return pages.filled(
        "trends",
        source=source,
        problems=problems,
        run_count=units.plural(len(trends.runs), "run"),
        counts=[(status, counts[status]) for status in STATUSES if counts[status]],
        kernels=sorted({trend.kernel for trend in ordered}),
        devices=sorted(trends.device_names),
        prefixes=prefixes,
        rows=[_row(t, names[t.id], axes[t.device], {prefix_of[p.run] for p in t.points}) for t in ordered],
        shared={"runs": runs, "axes": axes},
    )


def _commit(trends: Trends, number: int) -> list[str]:
    run = trends.runs[number]
    day = f"{datetime.fromtimestamp(run.time, timezone.utc):%Y-%m-%d}"
    return [run.commit[:9] or "no commit", lines.printable(run.subject), day]


def _row(trend: Trend, name: str, axis: list[list[str]], prefixes: set[int]) -> dict[str, Any]:
    points, last = trend.points, trend.points[-1]
    findings = [f"drifted {units.change(trend.drift)}"] if trend.drift else []
    findings += [f"{units.change(step.ratio)} at {axis[step.at][0]}" for step in trend.steps[-1:]]
    since = trend.steps[-1].at if trend.steps else 0
    findings += [f"accepted: {lines.printable(reason)}" for at, reason in trend.accepted[-1:] if at >= since]
    upgrades = [each for each in trend.upgrades if each[0] == since] or trend.upgrades
    findings += [f"{lines.printable(text)} at {axis[at][0]}" for at, text in upgrades[-1:]]
    names = dict.fromkeys(name for point in points for name in point.metrics or ())
    metrics = {lines.printable(name): [(point.metrics or {}).get(name) for point in points] for name in names}
    findings += [f"{name} {values[-1]:.4g}" for name, values in metrics.items() if values[-1] is not None]
    baselines = [point.baseline_s for point in points]
    moves = [(at, seconds) for at, seconds in enumerate(baselines) if not at or seconds != baselines[at - 1]]
    return {
        "trend": trend,
        "name": name,
        "prefixes": " ".join(map(str, sorted(prefixes))),
        "latest": units.seconds(last.median_s),
        "change": units.change(last.median_s / last.baseline_s) if last.baseline_s else "",
        "findings": "; ".join(findings),
        "spark": _spark([point.median_s for point in points]),
        "data": {
            "id": lines.printable(trend.id),
            "device": trend.device,
            "runs": [point.run for point in points],
            "times": [point.median_s for point in points],
            "baselines": moves,  # Only where it changes.
            "metrics": metrics,
            "noise": trend.noise,
            "steps": [(step.at, units.change(step.ratio)) for step in trend.steps],
            "restarts": trend.restarts,
            "accepted": [(place, lines.printable(reason)) for place, reason in trend.accepted],
        },
    }


def _spark(times: list[float]) -> str:
    """Points for a 120 by 24 line. It spans at least 20%, so that noise looks flat."""
    size = -(-len(times) // SPARK_POINTS)
    logs = np.log(np.median(np.reshape(times[len(times) % size :], (-1, size)), axis=1))
    heights = 12 - 22 * (logs - (logs.max() + logs.min()) / 2) / max(0.2, np.ptp(logs))
    return " ".join(f"{x:.0f},{y:.1f}" for x, y in zip(np.linspace(0, 120, len(logs)), heights, strict=True))
