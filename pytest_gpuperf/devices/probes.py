"""Small fixed jobs whose speed says how fast the machine is right now.

Baselines store their readings by name, so a probe that changes its work needs a new name.
"""

import functools
from collections.abc import Callable

import torch

from .. import clock


def _timed(job: Callable[[], object]) -> float:
    job()  # The benchmark has just pushed this job's data out of the caches.
    began = clock.now()
    job()
    return max(clock.now() - began, 1e-9)


def _loop() -> None:
    total = 0
    for number in range(3000):
        total += number * number


def python() -> float:
    return _timed(_loop)


def for_cpu() -> dict[str, Callable[[], float]]:
    # No random numbers, which would move the user's seed; out= forms, which autocast leaves alone.
    square, product = (torch.full((192, 192), 0.5, dtype=torch.float32, device="cpu") for _ in range(2))
    source, target = (torch.ones(1 << 19, dtype=torch.float32, device="cpu") for _ in range(2))
    matmul = functools.partial(torch.mm, square, square, out=product)
    copy = functools.partial(target.copy_, source)
    return {"matmul": lambda: _timed(matmul), "copy": lambda: _timed(copy), "python": python}
