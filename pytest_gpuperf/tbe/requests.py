"""Generating batches from a config."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from .. import settings, values
from . import draws, memory, options, population
from .estimator import MAX_HEAVY, Floats, Ints
from .traffic import Traffic, has_variable_batches

BYTES_TO_DRAW = 64


@dataclass(frozen=True, eq=False)
class TBERequest:
    """One batch, with the names and layout of the arguments of FBGEMM's ``forward``."""

    indices: torch.Tensor
    offsets: torch.Tensor
    per_sample_weights: torch.Tensor | None = None
    batch_size_per_feature_per_rank: list[list[int]] | None = None


def requests(config: Traffic, count: int, seed: int, device: torch.device | str, ids: str) -> list[TBERequest]:
    count = settings.checked(values.count(least=0), "count", count, "requests()")
    seed = settings.checked(values.count(least=0), "seed", seed, "requests()")
    options.check("requests()", ids=ids)
    sizes = _batch_sizes(config, np.random.default_rng([seed, 0]))
    pooling = config.pooling_params
    totals = [round(size * mean) for size, mean in zip(sizes, pooling.Ls or [pooling.L] * config.T, strict=True)]
    spread = (pooling.sigma_L or 0) if not pooling.Ls and pooling.length_distribution == "uniform" else 0
    numbers = sum(totals) + sum(sizes) * (1 + spread) + config.T * (config.batch_params.vbe_num_ranks or 1)
    memory.require(int(numbers * (8 * count + BYTES_TO_DRAW)), torch.device("cpu"), "batches")
    laws = [None] * config.T if ids == "fitted" else _laws(config, totals)
    if ids == "auto":
        ids = "ranked" if _share_hot_ids(config, totals) else "hashed"
    generators = (np.random.default_rng([seed, 1 + number]) for number in range(count))
    return [_request(config, sizes, laws, ids, rng, device) for rng in generators]


def _laws(config: Traffic, totals: list[int]) -> list[population.Law | None]:
    """A fit over all features, as FBGEMM made before 1.6, had all of their ids."""
    each = config.indices_params_list or (config.indices_params,) * config.T
    counts = totals if config.indices_params_list else [sum(totals)] * config.T
    return list(map(functools.cache(population.law), each, _reach(config), counts))


def _share_hot_ids(config: Traffic, totals: list[int]) -> bool:
    """As they do where ids are ranks. The fit over all features then has their heavy hitters added up."""
    heavy = _heavy(config, np.array(totals))
    is_tiny = np.array(config.rows) <= 2 * MAX_HEAVY  # Such tables have the same ids whatever they are.
    together = heavy.sum()
    apart = _hottest(heavy[~is_tiny], heavy[is_tiny].sum(axis=0)).sum()
    return bool(together > apart and sum(config.indices_params.heavy_hitters) > (together + apart) / 2)


def _heavy(config: Traffic, totals: Ints) -> Floats:
    """Each feature's heavy hitters, as shares of all ids."""
    heavy = np.zeros((config.T, MAX_HEAVY))
    for feature, params in enumerate(config.indices_params_list or ()):
        top = params.heavy_hitters[:MAX_HEAVY]
        heavy[feature, : len(top)] = np.array(top) * totals[feature] / (totals.sum() or 1)
    return heavy


def _hottest(some: Floats, others: Floats) -> Floats:
    return np.sort(np.append(some, others))[-MAX_HEAVY:]


def _reach(config: Traffic) -> list[int]:
    """The rows of each feature that its ids can name."""
    most = np.iinfo(config.indices_params.index_dtype.removeprefix("torch.")).max
    return [min(rows, most + 1) for rows in config.rows]


def _request(
    config: Traffic,
    sizes: list[int],
    laws: Sequence[population.Law | None],
    kind: str,
    rng: np.random.Generator,
    device: torch.device | str,
) -> TBERequest:
    lengths = _lengths(config, sizes, kind == "fitted", rng)
    totals = [int(bags.sum()) for bags in lengths]
    each = config.indices_params_list or (config.indices_params,) * config.T
    features = zip(each, laws, _reach(config), totals, _rotations(config, np.array(totals)), strict=True)
    parts = []
    for params, law, rows, total, rotation in features:
        part = draws.ids(params, law or draws.fitted(params, rows, total), rows, total, rotation, rng)
        parts.append(draws.scattered(part, rows) if kind == "hashed" else part)

    def tensor(array: object, dtype: str) -> torch.Tensor:
        return torch.from_numpy(array).to(device, getattr(torch, dtype.removeprefix("torch.")))

    ranks = int(config.batch_params.vbe_num_ranks or 1)
    per_rank = [[(size + rank) // ranks for rank in range(ranks)] for size in sizes]
    return TBERequest(
        tensor(np.concatenate(parts), config.indices_params.index_dtype),
        tensor(np.cumsum(np.concatenate([[0], *lengths])), config.indices_params.offset_dtype),
        tensor(rng.standard_normal(sum(totals), np.float32), "float32") if config.weighted else None,
        per_rank if has_variable_batches(config) else None,
    )


def _batch_sizes(config: Traffic, random: np.random.Generator) -> list[int]:
    params = config.batch_params
    if params.Bs or not params.sigma_B:
        return list(map(int, params.Bs or [params.B] * config.T))
    if params.vbe_distribution == "uniform":  # FBGEMM keeps the upper bound in the sigma field.
        return list(map(int, random.integers(params.B, int(np.clip(params.sigma_B, params.B, 2**62)) + 1, config.T)))
    return [max(1, round(size)) for size in random.normal(params.B, params.sigma_B, config.T)]


def _lengths(config: Traffic, sizes: list[int], all_vary: bool, random: np.random.Generator) -> list[Ints]:
    params = config.pooling_params
    if params.Ls is None and params.sigma_L and params.length_distribution == "uniform":
        return [random.integers(int(params.L), int(max(params.L, params.sigma_L)) + 1, size) for size in sizes]
    means = np.array(params.Ls or [params.L] * config.T, dtype=float)
    within = _variance_within(means, sizes, params.sigma_L or 0) if params.Ls else (params.sigma_L or 0) ** 2
    # Only the spread over all bags is known, so it is shared out in proportion to the means.
    # A whole mean among others is that of a feature of fixed length, such as a category.
    varying = means if all_vary or not (means % 1).any() else means * (means % 1 > 0)
    variances = varying * (within / (np.average(varying, weights=sizes) or 1))
    return [draws.lengths(*each, random) for each in zip(means, variances, sizes, strict=True)]


def _variance_within(means: Floats, sizes: list[int], sigma: float) -> float:
    """A captured sigma was rounded up, and includes the differences between features."""
    between = float(np.average((means - np.average(means, weights=sizes)) ** 2, weights=sizes))
    between *= sum(sizes) / max(1, sum(sizes) - 1)
    if math.sqrt(between) > sigma or (math.sqrt(between) > sigma - 1 and (means % 1 == 0).all()):
        return 0.0  # Lengths that are constant within each feature explain it.
    return ((max(sigma - 1, math.sqrt(between)) + sigma) / 2) ** 2 - between


def _rotations(config: Traffic, totals: Ints) -> list[int]:
    """Where each feature's hot ids start: at 0, unless the fit over all features shows that they lay elsewhere."""

    def error(together: Floats, apart: Floats) -> float:
        return float(abs(_hottest(together, apart).sum() - sum(config.indices_params.heavy_hitters)))

    rotations = [0] * config.T
    heavy = _heavy(config, totals)
    together = heavy.sum(axis=0)
    apart = np.empty(0)
    for feature in np.argsort(-totals, kind="stable")[1:].tolist():
        moved = together - heavy[feature], _hottest(apart, heavy[feature])
        if error(*moved) < error(together, apart):
            together, apart = moved
            rotations[feature] = (feature + 1) * min(_reach(config)) // (config.T + 1)
    return rotations
