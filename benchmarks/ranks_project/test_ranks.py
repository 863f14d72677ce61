"""Run by ``benchmarks.ranks``."""

import statistics
import time

import pytest
import torch
import torch.distributed as dist
from amount import SLOWER


@pytest.mark.parametrize("size", [round(1.135**power) + power for power in range(100)])
def test_sizes(gpuperf, gpuperf_device, size):
    x = torch.zeros(size, device=gpuperf_device)
    gpuperf.measure(dist.all_reduce, x, nbytes=x.nbytes)


@pytest.mark.parametrize("case", range(20))
@pytest.mark.parametrize("kind", ["waits", "spins", "computes"])
def test_step(gpuperf, gpuperf_device, kind, case):
    """Work, and an all_reduce after it or before it. Waiting stands for a host whose card does the work."""
    x = torch.zeros(64 << case % 5, device=gpuperf_device)
    square = torch.ones(192, 192, device=gpuperf_device)
    amount = (50 + 5 * (case // 2)) * (SLOWER if dist.get_rank() == case % dist.get_world_size() else 1)

    def work():
        if kind == "waits":
            time.sleep(amount / 5000)
        elif kind == "spins":
            until = time.perf_counter() + amount / 5000
            while time.perf_counter() < until:
                pass
        else:
            for _ in range(round(amount)):
                square @ square

    gpuperf(lambda: (work(), dist.all_reduce(x)) if case // 4 % 2 else (dist.all_reduce(x), work()))


def test_cost(gpuperf, gpuperf_device):
    """Against calls in a plain loop, as nccl-tests makes them, by turns."""

    def plain(x):
        times = []
        for _ in range(60):
            began = time.perf_counter()
            dist.all_reduce(x)
            times.append(time.perf_counter() - began)
        dist.all_reduce(slowest := torch.tensor(statistics.median(times)), dist.ReduceOp.MAX)
        return float(slowest)

    sizes = [torch.zeros(round(2 ** (power / 2))) for power in range(42)]
    x = min(sizes, key=lambda x: abs(plain(x) - 1e-3))
    pairs = [(plain(x), gpuperf.measure(dist.all_reduce, x, name=str(at)).median_s) for at in range(60)]
    figures = {
        "elements": len(x),
        "loop_s": statistics.median(loop for loop, _ in pairs),
        "moved": statistics.median(ours / loop for loop, ours in pairs) - 1,
    }
    gpuperf.measure(dist.all_reduce, x, name="figures", metrics=figures)
