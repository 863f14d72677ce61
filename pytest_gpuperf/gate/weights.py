"""One number for a call's work. It is for comparing two commits, and is never a time.

``benchmarks/weights.py`` fits these. The unit is what it costs to dispatch one operator on that type of device.
"""

from collections.abc import Mapping

from ..work import Counts, Work

CPU = {
    "operators": 1.0,
    "kernels": 1.0,
    "convolutions": 40.0,
    "views": 0.5,
    "python_calls": 1 / 30,
    "graph_calls": 10.0,
    "bytes": 1 / 120e3,
    "slow_elements": 1 / 1300,
    "flops": 1 / 170e3,
    "conv_flops": 1 / 120e3,
    "half_flops": 1 / 170e3,
    "double_flops": 1 / 75e3,
}
"""Whether 16 bits are quicker depends on the CPU, so they weigh the same as 32."""
GPU = {
    "operators": 1.0,
    "kernels": 2.0,
    "convolutions": 2.0,
    "views": 0.2,
    "python_calls": 1 / 75,
    "graph_calls": 4.0,
    "replayed": 0.5,
    "waits": 2.0,
    "bytes": 1 / 8.6e6,
    "copied_bytes": 1 / 125e3,
    "flops": 1 / 290e6,
    "conv_flops": 1 / 570e6,
    "half_flops": 1 / 2900e6,
    "tf32_flops": 1 / 1450e6,
    "double_flops": 1 / 290e6,
}
"""Bytes and FLOPs in 32 bits are fitted to an H100. The rest are estimates, with a launch as 2.5 operators on a CPU."""
ON_HOST = ("operators", "convolutions", "kernels", "views", "python_calls", "graph_calls", "waits")
"""Device time leaves these out."""
THE_CALL = 1.0
"""Even a call that does nothing weighs this much, so that one more Python call is never much of it."""


def of(device: str) -> Mapping[str, float]:
    return CPU if device == "cpu" else GPU


def of_counts(counts: Counts, device: str) -> float:
    weights = of(device)
    return sum(count * weights.get(name, 0.0) for name, count in counts.items())


def weigh(work: Work) -> float:
    return THE_CALL + of_counts(work.counts, work.device)


def heaviest(work: Work) -> float:
    """The most that any of its calls can have weighed."""
    return THE_CALL + of_counts(work.most or work.counts, work.device)


def on_host(work: Work) -> float:
    return of_counts({name: work.of(name) for name in ON_HOST}, work.device)
