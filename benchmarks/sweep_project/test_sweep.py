"""Run by ``benchmarks.sweep``. Each test prints one line that begins with FIGURE."""

import json
import statistics

import psutil
import pytest
import torch
import torch.nn.functional as F

from pytest_gpuperf import clock
from pytest_gpuperf.session import checking

NORMS = {
    "builtin": lambda x: F.rms_norm(x, x.shape[-1:], eps=1e-6),
    "by_norm": lambda x: x * torch.rsqrt(x.norm(dim=-1, keepdim=True) ** 2 / x.shape[-1] + 1e-6),
    "eager": lambda x: x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6),
}
OPERATORS = {
    "softmax": lambda x: x.softmax(-1),
    "matmul": lambda x: x[:256] @ x[:256].T,
    "gelu": F.gelu,
    "in place": torch.Tensor.neg_,
    "sum": torch.sum,
}


def say(**figures):
    print("\nFIGURE", json.dumps(figures))


@pytest.fixture
def randn(gpuperf_device):
    torch.set_num_threads(1)
    return lambda rows: torch.randn(rows, 512 if gpuperf_device.type == "cpu" else 8192, device=gpuperf_device)


@pytest.fixture
def unchecked(monkeypatch):
    """Switches the checks off and on."""
    real = checking.Values

    def switch(is_off):
        monkeypatch.setattr(checking, "Values", (lambda *_: None) if is_off else real)

    return switch


def test_sweep(gpuperf, randn):
    gpuperf.measure(torch.neg, randn(8), name="the run's first", nbytes=1)
    inputs, began = [randn(4 * 2**power) for power in range(10)], clock.now()
    for x in inputs:
        gpuperf.compare(NORMS, x, name=str(len(x)), reference="eager", nbytes=2 * x.nbytes)
    seconds = clock.now() - began
    say(target="3 implementations by 10 shapes in 3.5 s", seconds=round(seconds, 2), met=seconds <= 3.5)


@pytest.mark.parametrize("rows", [256, 4096])
@pytest.mark.parametrize("name", OPERATORS)
def test_time_of_the_checks(gpuperf, randn, unchecked, name, rows):
    x, taken = randn(rows), {True: [], False: []}
    for at in range(14):
        unchecked(is_off := bool(at % 2))
        began = clock.now()
        gpuperf.measure(OPERATORS[name], x, name=str(at), warmup_ms=20, max_ms=50, tolerance=1e-6)
        taken[is_off].append(clock.now() - began)
    added = statistics.median(taken[False]) / statistics.median(taken[True]) - 1
    say(target="the checks add at most 10%", of=f"{name}, {rows} rows", added=round(added, 3), met=added <= 0.1)


def test_memory_of_the_checks(gpuperf, gpuperf_device, randn, unchecked):
    x, peaks = randn(2**16 if gpuperf_device.type == "cpu" else 2**13), {}

    def function():
        out = x.neg()
        on_cpu = gpuperf_device.type == "cpu"
        used = (
            psutil.Process().memory_info().rss if on_cpu else torch.cuda.memory_stats()["allocated_bytes.all.current"]
        )
        peaks[is_off] = max(peaks.get(is_off, 0), used)
        return out

    for is_off in (True, False):
        unchecked(is_off)
        gpuperf.measure(function, name=str(is_off), warmup_iters=2, max_ms=200)
    copies = round((peaks[False] - peaks[True]) / x.nbytes, 2)
    say(target="the checks hold one copy of the outputs", copies=copies, met=copies <= 1.02)
