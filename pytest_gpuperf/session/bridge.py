"""Everything that touches pytest-benchmark, including all use of its private names."""

from __future__ import annotations

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import pytest

from ..errors import GpuperfError
from ..records import Result

_TABLE_OPTIONS = ("benchmark_compare", "benchmark_columns", "benchmark_histogram", "benchmark_verbose")
_EXTRA = ("kernel", "method", "l2", "verdict", "reason", "ratio", "host_s", "peak_bytes", "tflops", "gbps")


def _session(config: pytest.Config) -> Any:
    return getattr(config, "_benchmarksession", None)  # Absent under -p no:benchmark.


def refuse_conflicts(config: pytest.Config) -> None:
    if config.getoption("benchmark_disable", False) and not config.getoption("benchmark_enable", False):
        raise GpuperfError(
            "--benchmark-disable (perhaps from addopts) asks for no timing, and --gpuperf for timing; "
            "add --benchmark-enable, or drop one of the two"
        )
    if config.getoption("codspeed", False):
        raise GpuperfError("--codspeed and --gpuperf both take over timing; run them one at a time")


def publish(config: pytest.Config, results: Iterable[Result], run_id: str) -> None:
    """Hand results to pytest-benchmark, if it has been asked for a file or a table."""
    session = _session(config)
    if session is None or not (session.json or session.save or session.autosave or _wants_table(config)):
        return
    from pytest_benchmark.stats import Metadata

    for result in results:
        stand_in = SimpleNamespace(
            name=result.id.partition("::")[2],
            fullname=result.id,
            group=result.kernel,
            param=result.id.partition("[")[2].rpartition("]")[0] if result.params else None,
            params=dict(result.params) or None,
            extra_info={"gpuperf": {"run_id": run_id, **{name: getattr(result, name) for name in _EXTRA}}},
            cprofile_stats=None,
            has_error=False,
        )
        options = {
            "disable_gc": False,
            "timer": f"gpuperf-{result.method}",
            "min_rounds": 1,
            "max_time": float(session.options["max_time"]),
            "min_time": float(session.options["min_time"]),
            "warmup": result.calls.warmup,
        }
        metadata: Any = Metadata(stand_in, iterations=1, options=options)
        for seconds in result.samples_s:
            metadata.update(seconds)
        session.benchmarks.append(metadata)


def _wants_table(config: pytest.Config) -> bool:
    return any(config.getoption(name, None) for name in _TABLE_OPTIONS)


def hide_table(config: pytest.Config) -> None:
    """Take our rows out of pytest-benchmark's table, once it has saved them, unless an option asks for that table."""
    session = _session(config)
    if session is not None and session.groups and not _wants_table(config):
        groups = [(name, [row for row in rows if "gpuperf" not in row["extra_info"]]) for name, rows in session.groups]
        session.groups = [(name, rows) for name, rows in groups if rows]
