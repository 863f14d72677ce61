"""A model of 26 tables: how close its replay is to the traffic that was captured, and what watching it costs.

The two things that are compared take turns, and are timed in CPU time on one thread, so a busy machine slows both.
"""

from __future__ import annotations

import functools
import itertools
import multiprocessing
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torchrec
from fbgemm_gpu import split_table_batched_embeddings_ops_training as ops

from pytest_gpuperf.tbe import TBEConfig, TBEReporter

CRITEO = (1460, 583, 10131227, 2202608, 305, 24, 12517, 633, 3, 93145, 5683, 8351593, 3194, 27, 14992, 5461306, 10)
CRITEO += (5652, 2173, 4, 7046547, 18, 15, 286181, 105, 142572)
"""The sizes of the 26 categorical features of Criteo's display advertising data."""
STEPS, ROUNDS, WATCH_ROUNDS = 16, 29, 400
REPLAY_TARGET, WATCH_TARGET = 0.10, 0.01
Popularity = Callable[[int, np.random.Generator], np.ndarray]


class Traffic(NamedTuple):
    popularity: Popularity
    hashed: bool = True
    rows: tuple[int, ...] = tuple(min(rows, 500_000) for rows in CRITEO)
    dims: tuple[int, ...] = (64,)
    bags: int = 1024
    lengths: tuple[float, ...] = (1, 3, 20, 8, 1.5, 40)


def zipf(s: float, q: float = 2.0) -> Popularity:
    return lambda rows, random: (np.arange(rows) + q) ** -s


def log_normal(sigma: float) -> Popularity:
    return lambda rows, random: -np.sort(-random.lognormal(0, sigma, rows))


def hot_set(share: float, mass: float) -> Popularity:
    return lambda rows, random: np.where(np.arange(rows) < rows * share, mass / share, (1 - mass) / (1 - share))


LARGE = tuple(100_000 + 8000 * table for table in range(26))
TUNED = {
    "Zipf 1.05, hashed": Traffic(zipf(1.05)),
    "Zipf 1.05, ranked": Traffic(zipf(1.05), hashed=False),
    "Zipf 0.7, large tables": Traffic(zipf(0.7), rows=LARGE),
    "Zipf 1.2, large tables, ranked": Traffic(zipf(1.2), hashed=False, rows=LARGE),
    "Uniform, large tables": Traffic(zipf(0), rows=LARGE),
    "One id a bag": Traffic(zipf(0.9, 10), dims=(128,), bags=4096, lengths=(1,)),
}
HELD_OUT = {
    "Log-normal": Traffic(log_normal(2.0), dims=(32, 128, 64)),
    "Log-normal, ranked": Traffic(log_normal(2.5), hashed=False, rows=LARGE, dims=(32,), lengths=(10, 2, 30)),
    "80% of the ids in 5% of the rows": Traffic(hot_set(0.05, 0.8), rows=LARGE, lengths=(12,)),
    "Zipf 1.3 with a flat head": Traffic(zipf(1.3, 200), dims=(128, 16), bags=512, lengths=(1, 1, 100, 7)),
    "Zipf 0.95, ranked, short bags": Traffic(zipf(0.95, 5), hashed=False, dims=(96,), bags=4096, lengths=(1, 2.5)),
}
"""The replay was not adjusted to these."""


def batches(traffic: Traffic) -> list[list[tuple[torch.Tensor, torch.Tensor]]]:
    """For each step, each table's ids and bag lengths."""
    random, tables = np.random.default_rng(0), []
    for rows, length in zip(traffic.rows, itertools.cycle(traffic.lengths)):
        shares = np.cumsum(traffic.popularity(rows, random))
        places = random.permutation(rows) if traffic.hashed else np.arange(rows)
        lengths = [1 + random.poisson(length - 1, traffic.bags) for _ in range(STEPS)]
        ids = [places[np.searchsorted(shares, random.random(each.sum()) * shares[-1])] for each in lengths]
        tables.append([tuple(map(torch.from_numpy, pair)) for pair in zip(ids, lengths, strict=True)])
    return [list(step) for step in zip(*tables, strict=True)]


def offsets(lengths: torch.Tensor) -> torch.Tensor:
    return torch.cat([lengths.new_zeros(1), lengths.cumsum(0)])


class Bags(torch.nn.Module):
    def __init__(self, specs: list[tuple[int, int]]) -> None:
        super().__init__()
        make = torch.nn.EmbeddingBag.from_pretrained
        weights = (torch.full(spec, 0.5) for spec in specs)
        self.bags = torch.nn.ModuleList(
            make(w, False, mode="sum", sparse=True, include_last_offset=True) for w in weights
        )

    def forward(self, *features: tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        return torch.cat([bag(*feature) for bag, feature in zip(self.bags, features, strict=True)], dim=1)


def model_of(traffic: Traffic, backend: str) -> tuple[torch.nn.Module, list[tuple[Any, ...]]]:
    """A model, and its arguments at each step."""
    specs, steps = list(zip(traffic.rows, itertools.cycle(traffic.dims))), batches(traffic)
    if backend == "torch":
        return Bags(specs), [tuple((ids, offsets(lengths)) for ids, lengths in step) for step in steps]
    place = ops.EmbeddingLocation.HOST, ops.ComputeDevice.CPU
    joined = ([torch.cat(column) for column in zip(*step, strict=True)] for step in steps)
    model = ops.SplitTableBatchedEmbeddingBagsCodegen([(*spec, *place) for spec in specs])
    return model, [(ids, offsets(lengths)) for ids, lengths in joined]


def cycling(model: Callable[..., object], steps: list[tuple[Any, ...]]) -> Callable[[], object]:
    following = itertools.cycle(steps)
    return torch.no_grad()(lambda: model(*next(following)))


def turn(function: Callable[[], object], calls: int) -> float:
    for _ in range(calls // 2):  # The other has filled the caches.
        function()
    began = time.thread_time()
    for _ in range(calls):
        function()
    return (time.thread_time() - began) / calls


def in_turns(*turns: Callable[[], float], rounds: int) -> list[float]:
    """The first's time, and for each of the others the median over the rounds of how much longer its time is."""
    times, random = np.empty((rounds, len(turns))), np.random.default_rng(0)
    for row in times:
        for place in random.permutation(len(turns)):
            row[place] = turns[place]()
    return [float(np.median(times[:, 0])), *np.median(times[:, 1:] / times[:, :1] - 1, axis=0)]


def replayed(name: str, backend: str) -> list[float]:
    """One step is captured. Its replay, and the model, are timed against all steps' traffic on the replay's tables.

    Two copies of the same tables can differ by over 10% from where their memory lies. The model shows by how much.
    """
    torch.set_num_threads(1)
    model, steps = model_of((TUNED | HELD_OUT)[name], backend)
    with tempfile.TemporaryDirectory() as scratch:
        with TBEReporter(scratch, report_end=0) as reporter:
            reporter.watch(model)(*steps[0])
        (path,) = Path(scratch).glob("*/tbe-combined-*" if backend == "torch" else "*/tbe-*")
        replay = TBEConfig.load(path).replay(backend=backend)
    tables = replay.module if backend == "fbgemm" else lambda *features: replay.module.look_up(features, None)
    functions = cycling(tables, steps), replay, cycling(model, steps)
    return in_turns(*(functools.partial(turn, function, 6) for function in functions), rounds=ROUNDS)


def sharded(traffic: Traffic) -> tuple[torch.nn.Module, list[tuple[Any, ...]]]:
    names = [f"t{table}" for table in range(len(traffic.rows))]
    tables = [
        torchrec.EmbeddingBagConfig(rows, traffic.dims[0], name, feature_names=[name])
        for rows, name in zip(traffic.rows, names, strict=True)
    ]
    bags = torch.nn.Sequential(torchrec.EmbeddingBagCollection(tables, device=torch.device("meta")))
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    joined = ([torch.cat(column) for column in zip(*step, strict=True)] for step in batches(traffic))
    steps = [(torchrec.KeyedJaggedTensor(names, ids, lengths=lengths),) for ids, lengths in joined]
    return torchrec.distributed.DistributedModelParallel(bags, device=torch.device("cpu")), steps


def watched(model: torch.nn.Module, steps: list[tuple[Any, ...]]) -> list[float]:
    """A step is only the forward pass of the tables, which leaves the cost of watching nothing to hide behind."""
    step = cycling(model, steps[:4])

    def watching() -> float:
        with TBEReporter("unused", report_start=10**9) as reporter:
            reporter.watch(model)
            return turn(step, 4)

    return in_turns(lambda: turn(step, 4), watching, rounds=WATCH_ROUNDS)


def selected(model: torch.nn.Module, steps: list[tuple[Any, ...]]) -> float:
    with tempfile.TemporaryDirectory() as scratch, TBEReporter(scratch, report_interval=1) as reporter:
        return turn(cycling(reporter.watch(model), steps), 6)


def _cells(found: list[float], is_met: bool) -> str:
    return " | ".join([f"{found[0] * 1000:.1f} ms", *(f"{each:+.1%}" for each in found[1:])]) + " MISSED" * (not is_met)


def replay_table() -> Iterator[str]:
    yield "| Traffic | FBGEMM | Replay | Model | Bags | Replay | Model |\n" + "|---" * 7 + "|"
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:  # With memory that is unused.
        for name in TUNED | HELD_OUT:
            found = [fresh.apply(replayed, (name, backend)) for backend in ("fbgemm", "torch")]
            cells = (_cells(each, abs(each[1]) <= REPLAY_TARGET) for each in found)
            yield f"| {name}{' (held out)' * (name in HELD_OUT)} | {' | '.join(cells)} |"


def watch_table() -> Iterator[str]:
    yield "| Model | Step | Not selected | A selected step |\n" + "|---" * 4 + "|"
    usual, small = Traffic(zipf(1.05)), Traffic(zipf(1.05), bags=256, lengths=(1, 3))
    for name, make in {
        "TorchRec's `DistributedModelParallel`": lambda: sharded(usual),
        "One FBGEMM TBE": lambda: model_of(usual, "fbgemm"),
        "26 `EmbeddingBag`s": lambda: model_of(usual, "torch"),
        "The same, with 256 short bags": lambda: model_of(small, "torch"),
    }.items():
        found = watched(*(made := make()))
        yield f"| {name} | {_cells(found, found[1] < WATCH_TARGET)} | {selected(*made) * 1000:.0f} ms |"
