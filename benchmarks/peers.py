"""Other timers, each at its defaults. Each returns its samples, in seconds."""

from __future__ import annotations

from collections.abc import Callable

import pytest
import torch.utils.benchmark

Work = Callable[[], object]


def do_bench(work: Work) -> list[float]:
    import triton.testing

    return [milliseconds / 1000 for milliseconds in triton.testing.do_bench(work, return_mode="all")]


def torch_benchmark(work: Work) -> list[float]:
    return list(torch.utils.benchmark.Timer("work()", globals={"work": work}).blocked_autorange().times)


def pytest_benchmark(work: Work) -> list[float]:
    """pytest-benchmark's fixture, in a real pytest run. It never waits for the device."""
    samples: list[float] = []

    class Plugin:
        @pytest.fixture
        def job(self) -> tuple[Work, list[float]]:
            return work, samples

    args = [__file__, "-p", "no:terminal", "-p", "no:cacheprovider", "--noconftest", "-o", "addopts="]
    if pytest.main(args, plugins=[Plugin()]) != 0:
        raise RuntimeError("the pytest-benchmark run failed")
    return samples


def test_adopted(benchmark: Callable[[Work], object], job: tuple[Work, list[float]]) -> None:
    benchmark(job[0])
    job[1].extend(benchmark.stats.stats.data)  # type: ignore[attr-defined]
    assert job[1]
