"""Runs as CSV: a row for each measurement."""

import csv
import io
from collections.abc import Iterable, Sequence

from .. import units
from ..records import Result, Run
from . import sweeps
from .summary import Summary

_FIRST = ("id", "test", "implementation", "direction")
_RATES = ("median_s", "speedup", "tflops", "gbps", "bus_gbps", "peak_share", "bound")
_FIGURES = (*_RATES, "peak_bytes", "host_s", "compile_s")
_VERDICT = ("verdict", "reason", "baseline_s", "ratio", "kernel", "method", "l2", "world_size", "backend")
_LAST = ("notes", "device", "commit", "run_id")


def render(summary: Summary) -> str:
    return of([summary.run])


def of(runs: Sequence[Run]) -> str:
    rows = [(run, each) for run in runs for each in sorted(run.results, key=lambda each: units.in_order(each.id))]
    taken = {*_FIRST, *_FIGURES, *_VERDICT, *_LAST}
    params = _columns((name for _, each in rows for name in each.params), "param", taken)
    metrics = _columns((name for _, each in rows for name in each.metrics), "metric", taken)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_inert, (*_FIRST, *params.values(), *_FIGURES, *metrics.values(), *_VERDICT, *_LAST)))
    writer.writerows(map(_inert, _row(run, each, params, metrics)) for run, each in rows)
    return text.getvalue()


def _columns(names: Iterable[str], kind: str, taken: set[str]) -> dict[str, str]:
    """Each name's heading, which is added to those that are taken."""
    found = {}
    for name in dict.fromkeys(names):
        column = name
        while column in taken:
            column = f"{kind}.{column}"
        found[name] = column
        taken.add(column)
    return found


def _row(run: Run, result: Result, params: Iterable[str], metrics: Iterable[str]) -> list[object]:
    name = sweeps.name_of(result)
    is_backward = name.backward or name.implementation.rpartition(".")[2] == "backward"
    return [
        *(result.id, name.test, name.implementation, "backward" if is_backward else "forward"),
        *map(result.params.get, params),
        *(getattr(result, each) for each in _FIGURES),
        *map(result.metrics.get, metrics),
        *(getattr(result, each) for each in _VERDICT),
        *(" ".join(note.code for note in result.notes), run.device.key, run.commit, run.run_id),
    ]


def _inert(value: object) -> object:
    """A spreadsheet would run text that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
