"""pytest-benchmark's command-line options. Every pytest run imports this."""

import contextlib
from collections.abc import Iterator
from typing import Any

import pytest

from ...errors import GpuperfError
from ..selection import is_benchmark

FOR_HELPERS = ("benchmark_timer", "benchmark_disable_gc", "benchmark_min_time")


def session_of(config: pytest.Config) -> Any:
    return getattr(config, "_benchmarksession", None)  # Absent under -p no:benchmark.


def refuse_conflicts(config: pytest.Config) -> None:
    if config.getoption("benchmark_disable", False) and not config.getoption("benchmark_enable", False):
        conflict = "--benchmark-disable (perhaps from addopts) asks for no timing, and --gpuperf for timing"
        raise GpuperfError(f"{conflict}; add --benchmark-enable, or drop one of the two")
    if config.getoption("codspeed", False):
        raise GpuperfError("--codspeed and --gpuperf both take over timing; run them one at a time")


@contextlib.contextmanager
def counted_as_benchmarks(config: pytest.Config, items: list[pytest.Item]) -> Iterator[None]:
    """--benchmark-only and --benchmark-skip look for a fixture called ``benchmark``."""
    asked = config.getoption("benchmark_only", False) or config.getoption("benchmark_skip", False)
    functions = [item for item in items if isinstance(item, pytest.Function)] if asked else []
    ours = {item: item.fixturenames for item in functions if is_benchmark(item)}
    for item, names in ours.items():
        item.fixturenames = [*names, "benchmark"]
    try:
        yield
    finally:
        for item, names in ours.items():
            item.fixturenames = names
