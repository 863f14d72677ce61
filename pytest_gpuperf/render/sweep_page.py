"""Runs as one offline page of tables and plots."""

from collections.abc import Mapping
from typing import Any

from .. import stats
from ..records import Result, Run
from . import lines, pages, sweeps
from .summary import Summary

_FIGURES = {"time": "median_s", "speedup": "speedup", "TFLOP/s": "tflops", "GB/s": "gbps", "memory": "peak_bytes"}
_BAR = (0.2, 0.8)
"""The quantiles at which an error bar ends, as in Triton's plots."""


def render(summary: Summary) -> str:
    return of({"": summary.run})


def of(runs: Mapping[str, Run]) -> str:
    found = sweeps.sweeps(runs)
    sources = [
        (label, run.device.name or run.device.key, (run.commit or "no commit")[:9], run.started or "", len(run.results))
        for label, run in runs.items()
    ]
    missing = [(each.id, each.why) for run in runs.values() for each in (*run.unmeasured, *run.gone)]
    sections = [{"caption": sweeps.caption(each), "rows": sweeps.table(each), "data": _data(each)} for each in found]
    return pages.filled("sweeps", sources=sources, missing=missing, sections=sections)


def _data(sweep: sweeps.Sweep) -> dict[str, Any]:
    parameters = sweep.parameters()
    labels: dict[str, dict[object, str]] = {name: {} for name in next(iter(parameters.values()))}
    points = []
    for case, params in parameters.items():
        values = [each.value if type(each.value) in (int, float) else each.text for each in params.values()]
        for value, (name, each) in zip(values, params.items(), strict=True):
            labels[name][value] = each.text
        for place, column in enumerate(sweep.columns):
            result = sweep.cells[case].get(column)
            if result and not result.unreliable:
                points.append([place, values, _figures(result), _spread(result)])
    return {
        "parameters": list(map(lines.printable, labels)),
        "labels": [list(each.items()) for each in labels.values()],
        "columns": [[sweeps.heading(each), each.implementation, each.run] for each in sweep.columns],
        "points": points,
    }


def _figures(result: Result) -> dict[str, float]:
    own = {f"{lines.printable(name)} ": value for name, value in result.metrics.items()}
    figures = {name: getattr(result, field) for name, field in _FIGURES.items()} | own
    return {name: value for name, value in figures.items() if value is not None}


def _spread(result: Result) -> list[float]:
    """As multiples of the median."""
    if not result.samples_s:
        return [1, 1]
    middle = stats.median(result.samples_s)
    return [stats.rounded(stats.quantile(result.samples_s, share) / middle, 4) for share in _BAR]
