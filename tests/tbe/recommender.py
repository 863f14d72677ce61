"""A small TorchRec model. One table serves two features."""

import torch
import torchrec
from torchrec.distributed import DistributedModelParallel, sharding_plan
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.types import ShardingPlan

FEATURES = {"user": 1, "seen": 7, "item": 2}
"""Each feature's bag length."""
BAGS = 16


def collection(device="cpu", weighted=False):
    tables = [
        torchrec.EmbeddingBagConfig(100, 8, "users", feature_names=["user"]),
        torchrec.EmbeddingBagConfig(200, 16, "films", feature_names=["seen", "item"]),
    ]
    return torchrec.EmbeddingBagCollection(tables, weighted, torch.device(device))


class Model(torch.nn.Module):
    def __init__(self, sparse):
        super().__init__()
        self.sparse, self.dense = sparse, torch.nn.Linear(40, 1)

    def forward(self, features):
        return self.dense(self.sparse(features).values()).sum()


def features(weighted=False):
    lengths = torch.tensor(list(FEATURES.values())).repeat_interleave(BAGS)
    ids = torch.randint(100, (int(lengths.sum()),))
    return torchrec.KeyedJaggedTensor(list(FEATURES), ids, torch.ones(len(ids)) if weighted else None, lengths)


def shard(model, **placements):
    """Both tables are on rank 0, unless `placements` says otherwise."""
    placements = dict.fromkeys(("users", "films"), sharding_plan.table_wise(rank=0)) | placements
    sharder, world = EmbeddingBagCollectionSharder(), torch.distributed.get_world_size()
    plan = sharding_plan.construct_module_sharding_plan(model.sparse, placements, sharder, world, world, "cpu")
    return DistributedModelParallel(
        model, device=torch.device("cpu"), plan=ShardingPlan({"sparse": plan}), sharders=[sharder]
    )
