"""What the plugin itself costs: at pytest's start while it is off, and for each benchmark while it is on."""

from __future__ import annotations

import functools
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from pytest_gpuperf.store.baselines import Baselines

PLUGIN = ("-p", "pytest_gpuperf.plugin")
ONE_CALL = ("--gpuperf-warmup-iters=0", "--gpuperf-max-iters=1", "--gpuperf-confirm=off", "--gpuperf-fail-on=none")
SUITE = "import pytest, torch\n@pytest.mark.parametrize('n', range({}))\ndef test_k(gpuperf, n): gpuperf(abs, n)\n"


def pytest_s(*args: str, clock: Callable[[], float] = time.perf_counter) -> float:
    env = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONDONTWRITEBYTECODE": ""}
    began = clock()
    subprocess.run([sys.executable, "-m", "pytest", "-q", *args], check=True, capture_output=True, env=env)
    return clock() - began


def children_cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def start() -> float:
    """In CPU time, which a busy machine disturbs far less."""
    Path("test_k.py").write_text("def test_k(): pass\n")
    Path("empty.py").touch()  # Any -p makes pytest search the installed packages, so both sides get one.
    cpu_s = functools.partial(pytest_s, clock=children_cpu_s)
    return statistics.median(cpu_s(*PLUGIN) - cpu_s("-p", "empty") for _ in range(41))


def extra_s(count: int) -> float:
    """On, with a baseline for each, less off. Either way each function is called once."""
    Path("test_k.py").write_text(SUITE.format(count))
    args = (*PLUGIN, f"--gpuperf-baselines={count}")
    pytest_s(*args, "--gpuperf-update", *ONE_CALL)
    return statistics.median(pytest_s(*args, "--gpuperf", *ONE_CALL) - pytest_s(*args) for _ in range(3))


def main() -> None:
    print(f"Off, it adds {start() * 1000:.1f} ms of CPU time to pytest's start")
    fixed_s = extra_s(1)
    print(f"On, it adds {fixed_s:.2f} s to a run\n")
    print("| Benchmarks | For each | Loading and validating the baselines |\n|---|---|---|")
    for count in (1000, 10_000):
        each_s, began = (extra_s(count) - fixed_s) / count, time.perf_counter()
        entries = dict(Baselines(next(Path(str(count)).glob("*.json"))))
        print(f"| {len(entries):,} | {each_s * 1000:.2f} ms | {time.perf_counter() - began:.2f} s |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="gpuperf-overhead-") as scratch:
        os.chdir(scratch)
        subprocess.run(["git", "init", "-q"], check=True)
        main()
