"""From a checked batch to the keys that FBGEMM 1.8 writes."""

import math
from typing import Any

import numpy as np
import torch

from . import estimator
from .batch import Checked
from .estimator import Ints


def describe(checked: Checked) -> dict[str, Any]:
    rows, dims, features = checked.rows, checked.dims, list(checked.features())
    each = [_indices_params(ids, checked) for ids in features]
    lengths = np.diff(checked.offsets)
    per_rank = None if checked.per_rank is None else np.array(checked.per_rank)
    return {
        "T": len(rows),
        "E": _mean_up(sum(rows), len(rows)),
        "D": _mean_up(sum(dims), len(dims)),
        "mixed_dim": len(set(dims)) > 1,
        "weighted": checked.weighted,
        # FBGEMM refuses a B, an L or one of Bs that is 0. An empty bag in their place is the same work.
        "batch_params": {
            "B": max(1, lengths.size // len(rows)),
            "sigma_B": None if per_rank is None else _deviation_up(per_rank.ravel()),
            "vbe_distribution": None if per_rank is None else "normal",
            "vbe_num_ranks": None if per_rank is None else per_rank.shape[1],
            "Bs": [max(1, size) for size in checked.sizes],
        },
        "indices_params": each[0] if len(each) == 1 else _indices_params(checked.indices, checked),
        "pooling_params": {
            "L": max(1, _mean_up(checked.indices.size, lengths.size)),
            "sigma_L": _deviation_up(lengths) if lengths.size > 1 else None,
            "length_distribution": "normal" if lengths.size > 1 else None,
            "Ls": [ids.size / max(1, size) for ids, size in zip(features, checked.sizes, strict=True)],
        },
        "use_cpu": not torch.cuda.is_available(),
        "Es": rows,
        "Ds": dims,
        "max_indices": None,
        "embedding_specs": checked.embedding_specs,
        "feature_table_map": checked.feature_table_map,
        "indices_params_list": each,
    }


def _indices_params(ids: Ints, checked: Checked) -> dict[str, Any]:
    found = estimator.fit(ids)
    dtypes = {"index_dtype": f"torch.{checked.indices.dtype}", "offset_dtype": f"torch.{checked.offsets.dtype}"}
    return {"heavy_hitters": found.heavy_hitters, "zipf_q": found.q, "zipf_s": found.s, **dtypes}


def _mean_up(total: int, count: int) -> int:
    return -(-total // count)


def _deviation_up(values: Ints) -> int:
    return math.ceil(round(float(values.std(ddof=1)), 9)) if values.size > 1 else 0
