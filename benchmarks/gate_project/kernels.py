"""Sixty CPU benchmarks of about 2 us to 10 ms. Each calls an operator ten times, so eleven is exactly 10% more work."""

import importlib
import os
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F

REPEATS = 10
SIZES = (1, 3, 8, 20, 50)
OPERATORS = ("matmul", "attention", "norm", "softmax", "gelu", "add", "conv", "embedding", "sum", "sort")
OPERATORS += ("expand", "micro")
PLANES = dict(zip(SIZES, [(128, 128), (128, 237), (237, 237), (237, 512), (512, 512)], strict=True))


def operator(name: str, size: int) -> Callable[[], object]:
    torch.manual_seed(0)
    x, square = torch.randn(8 * size, 1024), torch.randn(2 * [16 * round(4 * size ** (1 / 3))])
    wide, q = torch.randn(24 * size, 1024), torch.randn(1, 1, 8 * round(3.5 * size**0.5), 64)
    image, weight = torch.randn(1, 8, 4 * size, 24), torch.randn(16, 8, 3, 3)
    table, indices = torch.randn(20_000, 64), torch.randint(20_000, (40 * size, 20))
    plane, numbers = torch.randn(5, 1, *PLANES[size]), list(range(10 + size))
    return {
        "expand": lambda: plane.expand(5, 3, *PLANES[size]).contiguous(),
        "micro": lambda: sum(numbers),
        "matmul": lambda: square @ square,
        "attention": lambda: F.scaled_dot_product_attention(q, q, q),
        "norm": lambda: F.layer_norm(x, (1024,)),
        "softmax": lambda: x.softmax(-1),
        "gelu": lambda: F.gelu(x),
        "add": lambda: wide + wide,
        "conv": lambda: F.conv2d(image, weight),
        "embedding": lambda: F.embedding_bag(indices, table, mode="sum"),
        "sum": lambda: wide.sum(0),
        "sort": lambda: x.view(-1)[: 128 * size].sort(),
    }[name]


def spin(seconds: float) -> None:
    until = time.perf_counter() + seconds
    while time.perf_counter() < until:
        pass


def make(name: str, size: int) -> Callable[[], object]:
    repeats = int(os.environ.get("REPEATS", REPEATS))
    if os.environ.get("DEPENDENCY"):
        repeats = importlib.import_module("dependency").REPEATS
    if name in ("spin", "sleep"):
        return lambda: (spin if name == "spin" else time.sleep)((1 + size / 12) * repeats / 10_000)
    call = operator(name, size)

    def work() -> None:
        for _ in range(repeats):
            call()

    return work
