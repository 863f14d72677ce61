"""Fit the weights of work to times, and say how well they do on workloads that they were not fitted to.

``python -m benchmarks.weights cpu`` times the workloads below on one thread.
``python -m benchmarks.weights gpu KERNELBENCH CSV`` counts the problems in a checkout of KernelBench (MIT) on the meta
device, against its published H100 times: a CSV with the columns host, level, problem and mean_ms.
"""

from __future__ import annotations

import argparse
import csv
import functools
import itertools
import runpy
import timeit
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import least_squares
from torch import nn

from pytest_gpuperf.counting.counter import Counter
from pytest_gpuperf.counting.sources import Sources
from pytest_gpuperf.gate import weights
from pytest_gpuperf.work import Counts

Call = Callable[[], object]
Row = tuple[Counts, float]
_ARITHMETIC = ("bytes", "slow_elements", "flops", "conv_flops")
FITTED = {
    "cpu": ("operators", "convolutions", "python_calls", *_ARITHMETIC, "double_flops"),
    "gpu": ("operators", *_ARITHMETIC),
}


def _nested(depth: int) -> int:
    return _nested(depth - 1) if depth else 0


def _trained(model: nn.Module, x: torch.Tensor) -> Call:
    optimizer = torch.optim.AdamW(model.parameters())
    return lambda: (model(x).square().mean().backward(), optimizer.step(), optimizer.zero_grad())


def _of_size(n: int) -> Iterator[Call]:
    x, image = torch.rand(n, n), torch.rand(2, 16, n // 4 + 2, n // 4 + 2)
    q, wide, rows = torch.rand(2, 4, n, 32), torch.rand(n, n, dtype=torch.float64), torch.randint(n, (n,))
    yield from (lambda: x + x, lambda: x * 2 + 1, x.relu, x.sum, x.clone, x.exp, x.tanh, x.sigmoid, x.sqrt, x.double)
    yield from (lambda: x @ x, lambda: wide @ wide, lambda: wide + wide, lambda: x.softmax(-1), lambda: F.gelu(x))
    yield from (lambda: F.layer_norm(x, (n,)), lambda: x.t().contiguous(), lambda: torch.cat([x, x]), lambda: x[rows])
    yield from (lambda: torch.where(x > 0.5, x, 0), lambda: x.mean(0), lambda: x[:8].sort(), lambda: F.dropout(x))
    yield from (lambda: F.scaled_dot_product_attention(q, q, q), lambda: (q @ q.mT).softmax(-1) @ q)
    yield from (lambda: F.max_pool2d(image, 2), lambda: F.interpolate(image, scale_factor=2, mode="bilinear"))
    yield from (lambda: [x[0].view(-1).unsqueeze(0) for _ in range(n)], lambda: [_nested(8) for _ in range(n)])
    yield lambda: [row.sum() for row in x]
    convs = (nn.Conv2d(16, 32, 3), nn.Conv2d(16, 64, 1), nn.Conv2d(16, 16, 3, groups=16), nn.BatchNorm2d(16))
    mlp = nn.Sequential(nn.Linear(n, n), nn.GELU(), nn.LayerNorm(n), nn.Linear(n, n))
    layer = nn.TransformerEncoderLayer(32, 4, 128, dropout=0.0, batch_first=True)
    net = nn.Sequential(convs[0], nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 1))
    for model, given in (*zip(convs, itertools.repeat(image)), (mlp, x), (layer, q[0]), (net, image)):
        yield functools.partial(torch.no_grad()(model), given)
        yield _trained(model, given)


def timed_on_cpu() -> Iterator[Row]:
    torch.set_num_threads(1)
    counter = Counter(Sources(Path(__file__).parent, Path(__file__).parent), "cpu")
    for call in itertools.chain.from_iterable(map(_of_size, (8, 48, 160, 400, 900))):
        number = max(1, int(0.002 / min(timeit.repeat(call, number=1, repeat=2))))
        seconds = min(timeit.repeat(call, number=number, repeat=7)) / number
        yield counter.count(lambda call=call: call).work.counts, seconds


def published_on_h100(checkout: Path, table: Path) -> Iterator[Row]:
    counter = Counter(Sources(checkout, checkout), "meta")
    for row in csv.DictReader(table.read_text().splitlines()):
        if row["host"] != "H100_Modal":
            continue
        try:
            with torch.device("meta"), torch.no_grad():
                problem = runpy.run_path(str(checkout / "KernelBench" / row["level"] / row["problem"]))
                call = functools.partial(problem["Model"](*problem["get_init_inputs"]()), *problem["get_inputs"]())
                yield counter.count(lambda call=call: call).work.counts, float(row["mean_ms"]) / 1000
        except Exception as error:
            print(f"left out {row['problem']}: {type(error).__name__}")


def fit(rows: Sequence[Row], names: Sequence[str], start: Mapping[str, float]) -> dict[str, float]:
    """Seconds for each, by the least robust error in the logarithm. The others stay in proportion to an operator."""
    times = np.log([seconds for _, seconds in rows])

    def seconds_each(logs: np.ndarray) -> dict[str, float]:
        fitted = dict(zip(names, np.exp(logs), strict=True))
        return {name: weight * fitted["operators"] for name, weight in start.items()} | fitted

    def errors(logs: np.ndarray) -> np.ndarray:
        return np.log(weighed(rows, seconds_each(logs))) - times

    first = np.log([2e-6 * start[name] for name in names])
    return seconds_each(least_squares(errors, first, loss="soft_l1", f_scale=0.5).x)


def weighed(rows: Sequence[Row], weight: Mapping[str, float]) -> np.ndarray:
    return np.array([1e-12 + sum(count * weight.get(name, 0) for name, count in each.items()) for each, _ in rows])


def within_twice(rows: Sequence[Row], weight: Mapping[str, float]) -> str:
    """After one common factor, which a comparison of two commits does not see."""
    errors = np.log([seconds for _, seconds in rows]) - np.log(weighed(rows, weight))
    return f"{np.mean(abs(errors - np.median(errors)) < np.log(2)):.0%} of {len(rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=FITTED)
    parser.add_argument("paths", nargs="*", type=Path)
    arguments = parser.parse_args()
    rows = list(timed_on_cpu() if arguments.device == "cpu" else published_on_h100(*arguments.paths))
    shipped = weights.of(arguments.device)
    fitted = fit(rows[::2], FITTED[arguments.device], shipped)
    print(f"An operator is {fitted['operators'] * 1e6:.2f} us. So many of each weigh as much:")
    print({name: float(f"{fitted['operators'] / each:.2g}") for name, each in fitted.items() if each})
    print(f"Within twice their time, of those fitted: {within_twice(rows[::2], fitted)}")
    print(f"Of the others: {within_twice(rows[1::2], fitted)}")
    print(f"The others, with the weights in the package: {within_twice(rows[1::2], shipped)}")
    print(f"The others, by operators alone: {within_twice(rows[1::2], {'operators': 1})}")


if __name__ == "__main__":
    main()
