"""Generating batches from a config."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch

from .. import settings, values
from . import draws
from .estimator import MAX_HEAVY, Floats, Ints

if TYPE_CHECKING:
    from .config import TBEConfig


@dataclass(frozen=True, eq=False)
class TBERequest:
    """One batch, with the names and layout of the arguments of FBGEMM's ``forward``."""

    indices: torch.Tensor
    offsets: torch.Tensor
    per_sample_weights: torch.Tensor | None = None
    batch_size_per_feature_per_rank: list[list[int]] | None = None


def requests(config: TBEConfig, count: int, seed: int, device: torch.device | str) -> list[TBERequest]:
    count = settings.checked(values.count(least=0), "count", count, "requests()")
    seed = settings.checked(values.count(least=0), "seed", seed, "requests()")
    sizes = _batch_sizes(config, np.random.default_rng([seed, 0]))
    return [_request(config, sizes, np.random.default_rng([seed, 1 + number]), device) for number in range(count)]


def _request(config: TBEConfig, sizes: list[int], rng: np.random.Generator, device: torch.device | str) -> TBERequest:
    lengths = _lengths(config, sizes, rng)
    each = config.indices_params_list or (config.indices_params,) * config.T
    features = zip(each, config.rows, lengths, _rotations(config, lengths), strict=True)
    ids = np.concatenate([draws.ids(params, rows, int(bags.sum()), by, rng) for params, rows, bags, by in features])
    offsets = np.cumsum(np.concatenate([[0], *lengths]))
    names = (config.indices_params.index_dtype, config.indices_params.offset_dtype)
    index_dtype, offset_dtype = (getattr(torch, name.removeprefix("torch.")) for name in names)
    weights = torch.from_numpy(rng.standard_normal(ids.size, np.float32)).to(device) if config.weighted else None
    ranks = int(config.batch_params.vbe_num_ranks or 1)
    variable = config.batch_params.sigma_B is not None or len(set(sizes)) > 1
    per_rank = [[(size + rank) // ranks for rank in range(ranks)] for size in sizes] if variable else None
    indices = torch.from_numpy(ids).to(device, index_dtype)
    return TBERequest(indices, torch.from_numpy(offsets).to(device, offset_dtype), weights, per_rank)


def _batch_sizes(config: TBEConfig, random: np.random.Generator) -> list[int]:
    params = config.batch_params
    if params.Bs or not params.sigma_B:
        return list(map(int, params.Bs or [params.B] * config.T))
    if params.vbe_distribution == "uniform":  # FBGEMM keeps the upper bound in the sigma field.
        return list(map(int, random.integers(params.B, max(params.B, params.sigma_B) + 1, config.T)))
    return [max(1, round(size)) for size in random.normal(params.B, params.sigma_B, config.T)]


def _lengths(config: TBEConfig, sizes: list[int], random: np.random.Generator) -> list[Ints]:
    params = config.pooling_params
    if params.Ls is None and params.sigma_L and params.length_distribution == "uniform":
        return [random.integers(params.L, max(params.L, params.sigma_L) + 1, size) for size in sizes]
    means = np.array(params.Ls or [params.L] * config.T, dtype=float)
    within = _variance_within(means, sizes, params.sigma_L or 0) if params.Ls else (params.sigma_L or 0) ** 2
    # Only the spread over all bags is known, so it is shared out in proportion to the means.
    per_index = within / (np.average(means, weights=sizes) or 1)
    return [draws.lengths(mean, mean * per_index, size, random) for mean, size in zip(means, sizes, strict=True)]


def _variance_within(means: Floats, sizes: list[int], sigma: float) -> float:
    """A captured sigma was rounded up, and includes the differences between features."""
    between = float(np.average((means - np.average(means, weights=sizes)) ** 2, weights=sizes))
    between *= sum(sizes) / max(1, sum(sizes) - 1)
    if math.sqrt(between) > sigma or (math.sqrt(between) > sigma - 1 and (means % 1 == 0).all()):
        return 0.0  # Lengths that are constant within each feature explain it.
    return ((max(sigma - 1, math.sqrt(between)) + sigma) / 2) ** 2 - between


def _rotations(config: TBEConfig, lengths: list[Ints]) -> list[int]:
    """Where each feature's hot ids start: at 0, unless the fit over all features shows that they lay elsewhere."""
    rotations, totals = [0] * config.T, np.array([bags.sum() for bags in lengths])
    heavy = np.zeros((config.T, MAX_HEAVY))
    for feature, params in enumerate(config.indices_params_list or ()):
        top = params.heavy_hitters[:MAX_HEAVY]
        heavy[feature, : len(top)] = np.array(top) * totals[feature] / (totals.sum() or 1)

    def error(together: Floats, apart: Floats) -> float:
        mass = np.sort(np.append(together, apart))[-MAX_HEAVY:].sum()
        return float(abs(mass - sum(config.indices_params.heavy_hitters)))

    together, apart = heavy.sum(axis=0), np.empty(0)
    for feature in np.argsort(-totals, kind="stable")[1:].tolist():
        moved = together - heavy[feature], np.sort(np.append(apart, heavy[feature]))[-MAX_HEAVY:]
        if error(*moved) < error(together, apart):
            (together, apart), rotations[feature] = moved, (feature + 1) * min(config.rows) // (config.T + 1)
    return rotations
