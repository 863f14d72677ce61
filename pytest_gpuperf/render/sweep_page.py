"""Runs as one offline page of tables and plots."""

from collections.abc import Mapping
from typing import Any

from ..records import Run
from . import lines, pages, sweeps
from .summary import Summary

_FIGURES = {"time": "median_s", "speedup": "speedup", "TFLOP/s": "tflops", "GB/s": "gbps", "memory": "peak_bytes"}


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
    points = []
    for case, params in parameters.items():
        values = [each if type(each) in (int, float) else lines.printable(str(each)) for each in params.values()]
        for place, column in enumerate(sweep.columns):
            result = sweep.cells[case].get(column)
            if result and not result.unreliable:
                own = {f"{lines.printable(name)} ": value for name, value in result.metrics.items()}
                figures = {name: getattr(result, field) for name, field in _FIGURES.items()} | own
                points.append([place, values, {name: value for name, value in figures.items() if value is not None}])
    columns = [[sweeps.heading(each), each.implementation, each.run] for each in sweep.columns]
    return {
        "parameters": list(map(lines.printable, next(iter(parameters.values())))),
        "columns": columns,
        "points": points,
    }
