import numpy as np
import torch

from pytest_gpuperf.tbe import TBEConfig


def captured(folder):
    """The configs below a folder, by iteration and op id."""
    found = {}
    for path in folder.rglob("tbe-*.json"):
        op_id, _, iteration = path.stem.removeprefix("tbe-").rpartition("-config-estimation-")
        found.setdefault(int(iteration), {})[op_id] = TBEConfig.load(path)
    return found


def skewed(rows, count, random, s=1.1, q=2.0):
    weights = (np.arange(rows) + q) ** -s
    return random.choice(rows, count, p=weights / weights.sum())


def batch(rows=(1000, 1000), bags=(64, 64), lengths=(5, 5), *, poisson=False, s=1.1, seed=0):
    """Indices and offsets, feature by feature."""
    random = np.random.default_rng(seed)
    sizes = [random.poisson(mean, n) if poisson else np.full(n, mean) for n, mean in zip(bags, lengths, strict=True)]
    ids = [skewed(limit, each.sum(), random, s) for limit, each in zip(rows, sizes, strict=True)]
    return torch.from_numpy(np.concatenate(ids)), torch.from_numpy(np.cumsum(np.concatenate([[0], *sizes])))


def tbe(specs, feature_table_map=None):
    from fbgemm_gpu.split_table_batched_embeddings_ops_common import EmbeddingLocation
    from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
        ComputeDevice,
        SplitTableBatchedEmbeddingBagsCodegen,
    )

    specs = [(rows, dim, EmbeddingLocation.HOST, ComputeDevice.CPU) for rows, dim in specs]
    return SplitTableBatchedEmbeddingBagsCodegen(specs, feature_table_map=feature_table_map)
