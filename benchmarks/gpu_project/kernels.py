"""Forty GPU benchmarks of 4 us to 1 ms. ``CHANGE`` really changes the kernels that ``CHANGED`` names."""

import time
from collections.abc import Callable

import torch
import torch.nn.functional as F

from tests import sim

CHANGE = False
ROWS = (16, 64, 512, 4096, 16384)
OPERATORS = ("add", "softmax", "norm", "gelu", "sum", "matmul", "chain", "rows")
CHANGED = {"gelu": "launches 1 -> 2", "chain": "launches 10 -> 12", "rows": "block 256 -> 32"}
"""With what the gate should say of each."""
SLOWER_LAUNCH = "softmax"


def row_kernel(x: torch.Tensor, warps: int) -> Callable[[], object]:
    if sim.active():
        us, shape = (1.2 + x.nbytes / 2e6) * (1 if warps == 8 else 1.8), {"block": 32 * warps, "grid": len(x)}
        return lambda: sim.machine().kernel(
            us, name="row_norm", host_us=35, registers=47 if warps == 8 else 255, **shape
        )
    from row_norm import launch

    return lambda: launch(x, warps)


def python_for(seconds: float) -> None:
    if sim.active():
        return sim.machine().pause(seconds)
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass


def make(name: str, rows: int) -> Callable[[], object]:
    x, weight = (torch.randn(count, 4096, device="cuda", dtype=torch.bfloat16) for count in (rows, 4096))
    return {
        "add": lambda: x + x,
        "softmax": lambda: (python_for(400e-6 * CHANGE), x.softmax(-1)),
        "norm": lambda: F.layer_norm(x, (4096,)),
        "gelu": lambda: F.gelu(x.clone() if CHANGE else x),
        "sum": lambda: x.sum(-1),
        "matmul": lambda: x @ weight,
        "chain": lambda: [x.sin() for _ in range(12 if CHANGE else 10)],
        "rows": row_kernel(x, 1 if CHANGE else 8),
    }[name]
