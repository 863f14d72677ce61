"""From a batch to the fields that FBGEMM 1.8 writes."""

import math
from typing import NamedTuple

import numpy as np
import torch

from . import estimator
from .batch import Batch, batch_sizes, checked
from .estimator import Ints
from .traffic import BatchParams, IndicesParams, PoolingParams, Traffic


class Strays(NamedTuple):
    """The ids that are out of range. They are described as 0, which is the row that FBGEMM then reads."""

    found: int
    among: int
    first: str


def describe(given: Batch) -> tuple[Traffic, Strays]:
    """FBGEMM refuses a B, an L or one of Bs that is 0. An empty bag in their place is the same work."""
    batch = checked(given)
    sizes = batch_sizes(batch)
    features, strays = _features(batch, sizes)
    each = tuple(_indices_params(ids, batch) for ids in features)
    lengths = np.diff(batch.offsets)
    traffic = Traffic(
        T=len(sizes),
        E=_mean_up(sum(batch.rows), len(sizes)),
        D=_mean_up(sum(batch.dims), len(sizes)),
        mixed_dim=len(set(batch.dims)) > 1,
        weighted=batch.weights is not None,
        batch_params=BatchParams(
            B=max(1, lengths.size // len(sizes)),
            sigma_B=_deviation_up(np.ravel(batch.per_rank)) if batch.per_rank else None,
            vbe_distribution="normal" if batch.per_rank else None,
            vbe_num_ranks=len(batch.per_rank[0]) if batch.per_rank else None,
            Bs=tuple(max(1, size) for size in sizes),
        ),
        indices_params=each[0] if len(each) == 1 else _indices_params(np.concatenate(features), batch),
        pooling_params=PoolingParams(
            L=max(1, _mean_up(batch.indices.size, lengths.size)),
            sigma_L=_deviation_up(lengths) if lengths.size > 1 else None,
            length_distribution="normal" if lengths.size > 1 else None,
            Ls=tuple(ids.size / max(1, size) for ids, size in zip(features, sizes, strict=True)),
        ),
        use_cpu=not torch.cuda.is_available(),
        Es=batch.rows,
        Ds=batch.dims,
        embedding_specs=batch.embedding_specs,
        feature_table_map=batch.feature_table_map,
        indices_params_list=each,
    )
    return traffic, strays


def _features(batch: Batch, sizes: tuple[int, ...]) -> tuple[list[Ints], Strays]:
    features = np.split(batch.indices, batch.offsets[np.cumsum(sizes)[:-1]])
    found = 0
    first = ""
    for feature, (ids, rows) in enumerate(zip(features, batch.rows, strict=True)):
        if ids.size and not 0 <= int(ids.min()) <= int(ids.max()) < rows:
            bad = (ids < 0) | (ids.astype(np.int64) >= rows)
            features[feature] = np.where(bad, 0, ids)
            found += int(bad.sum())
            first = first or f"feature {feature} has the id {ids[bad][0]}, which is out of range for its {rows} rows"
    return features, Strays(found, batch.indices.size, first)


def _indices_params(ids: Ints, batch: Batch) -> IndicesParams:
    heavy_hitters, q, s = estimator.fit(ids)
    dtypes = {"index_dtype": f"torch.{batch.indices.dtype}", "offset_dtype": f"torch.{batch.offsets.dtype}"}
    return IndicesParams(heavy_hitters=heavy_hitters, zipf_q=q, zipf_s=s, **dtypes)


def _mean_up(total: int, count: int) -> int:
    return -(-total // count)


def _deviation_up(values: Ints) -> int:
    return math.ceil(round(float(values.std(ddof=1)), 9)) if values.size > 1 else 0
