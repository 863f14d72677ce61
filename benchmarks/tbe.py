"""TBE configs: the estimator against FBGEMM's, the cost of reporting and watching, and a model's replay."""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import fbgemm_gpu  # noqa: F401  (registers the operators)
import numpy as np
import torch

from benchmarks import tbe_model
from pytest_gpuperf.tbe import TBEConfig

ROWS = 10**6
LOOKUP = """
import pytest, torch
torch.set_num_threads(1)
bag, ids = torch.nn.EmbeddingBag(20_000, 64, mode="sum"), torch.randint(20_000, ({bags}, 40))
MODES = dict(off={{}}, default=dict(report_dir="out"), every=dict(report_dir="out", report_interval=1))

@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("round", range(60))
def test_lookup(gpuperf, gpuperf_tbe, round, mode):
    gpuperf_tbe.watch(bag)
    gpuperf.measure(lambda: bag(ids), **MODES[mode])
"""


def timed(work: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    began = time.perf_counter()
    result = work(*args)
    return time.perf_counter() - began, result


def estimator(count: int, s: float) -> str:
    random, weights = np.random.default_rng(0), (np.arange(ROWS) + 5.0) ** -s
    ids = torch.from_numpy(random.choice(ROWS, count, p=weights / weights.sum()))
    offsets = torch.from_numpy(np.append(0, np.append(np.sort(random.integers(count, size=count // 13)), count)))
    theirs_s, (heavy, *tail, _, _) = timed(torch.ops.fbgemm.tbe_estimate_indices_distribution, ids)
    runs = [timed(TBEConfig.from_batch, ids, offsets, [ROWS], [64]) for _ in range(5)]
    ours_s, config = statistics.median(seconds for seconds, _ in runs), runs[0][1]
    fit, (request,) = config.indices_params, config.requests()
    equal = [list(fit.heavy_hitters), fit.zipf_q, fit.zipf_s] == [heavy.tolist(), *tail]
    again = TBEConfig.from_batch(request.indices, request.offsets, [ROWS], [64])
    length = again.pooling_params.Ls[0] / config.pooling_params.Ls[0] - 1
    mass = sum(again.indices_params.heavy_hitters) - sum(fit.heavy_hitters)
    speed = f"{theirs_s:.2f} s | {ours_s * 1000:.0f} ms | {theirs_s / ours_s:.0f}x"
    return f"| {count:,} | {s} | {speed} | {equal} | {length:+.3%} | {mass:+.4f} |"


def reporting() -> str:
    """Measurements with and without reports alternate, and each is divided by its neighbour."""
    bag, ids = torch.nn.EmbeddingBag(20_000, 64, mode="sum"), torch.randint(20_000, (2000, 40))
    torch.set_num_threads(1)
    bags = round(2000 * 1e-3 / statistics.median(timed(bag, ids)[0] for _ in range(200)))
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "test_lookup.py").write_text(LOOKUP.format(bags=bags))
        command = [sys.executable, "-m", "pytest", "--gpuperf", "--gpuperf-json=run.json"]
        subprocess.run(command, cwd=scratch, check=True, capture_output=True)
        medians = np.array([row["median_s"] for row in json.loads(Path(scratch, "run.json").read_text())["results"]])
    off, default, every = medians.reshape(-1, 3).T
    return (
        f"A lookup of {np.median(off) * 1000:.2f} ms moves by {np.median(default / off) - 1:+.2%} with the default "
        f"schedule, and by {np.median(every / off) - 1:+.2%} with an interval of 1"
    )


def estimator_table() -> Iterator[str]:
    rows = [estimator(count, s) for count in (10**6, 10**7) for s in (1.1, 0.0)]  # FBGEMM prints as it goes.
    yield "| Indices | Zipf s | FBGEMM | `from_batch` | Ratio | Equal | Replayed length | Replayed heavy mass |"
    yield from ("|---" * 8 + "|", *rows)


PARTS = {
    "estimator": estimator_table,
    "reporting": lambda: [reporting()],
    "replay": tbe_model.replay_table,
    "watch": tbe_model.watch_table,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append")
    missed = False
    for part in parser.parse_args().only or PARTS:
        if part != "estimator":
            torch.set_num_threads(1)
        for line in PARTS[part]():
            missed |= "MISSED" in line
            print(line, flush=True)
        print()
    sys.exit(missed)
