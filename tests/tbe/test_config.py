import json
import tracemalloc

import numpy as np
import pytest
import torch

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.tbe import TBEConfig
from tests.tbe.batches import batch


def again(config, request):
    per_rank = request.batch_size_per_feature_per_rank
    return TBEConfig.from_batch(
        request.indices, request.offsets, config.rows, config.dims, request.per_sample_weights, per_rank
    )


def test_inputs_that_fbgemm_cannot_take():
    indices, offsets = batch()
    plain = TBEConfig.from_batch(indices, offsets, [1000] * 2, [8] * 2)
    strided = torch.stack([indices, indices * 0], dim=1)[:, 0]
    assert TBEConfig.from_batch(strided, offsets, [1000] * 2, [8] * 2) == plain
    narrow = TBEConfig.from_batch(indices.int(), offsets, [1000] * 2, [8] * 2)
    assert (narrow.indices_params.index_dtype, narrow.indices_params.offset_dtype) == ("torch.int32", "torch.int64")
    assert narrow.indices_params.heavy_hitters == plain.indices_params.heavy_hitters
    assert narrow.requests()[0].indices.dtype == torch.int32
    few = TBEConfig.from_batch([7, 7, 7, 9], [0, 1, 4, 4, 4], [10, 10], [4, 4])
    assert [params.heavy_hitters for params in few.indices_params_list] == [(0.75, 0.25), ()]
    assert few.requests()[0].offsets[2:].tolist() == [4, 4, 4]
    assert TBEConfig.from_batch([1], [0, 1], [2], [4], None, [[1]]).batch_params.sigma_B == 0


def test_memory_follows_the_batch_and_not_the_largest_id():
    ids = np.random.default_rng(0).integers(2**62, size=10_000)
    tracemalloc.start()
    config = TBEConfig.from_batch(ids, np.arange(0, 10_001, 10), [2**63 - 1], [8])
    replayed = config.requests()[0].indices
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert replayed.min() >= 0 and replayed.max() > 2**50 and len(replayed.unique()) > 9900


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"offsets": [1, 2, 4]}, "start at 0"),
        ({"offsets": [0, 5, 4]}, r"offsets\[2\] is 4 after 5"),
        ({"offsets": [0, 2, 3]}, "must end with the number of indices, 4"),
        ({"offsets": [0, 1, 2, 4]}, "3 bags, which 2 features"),
        ({"offsets": []}, "at least one bag"),
        ({"indices": [0, 1, 2, 5]}, "feature 1 has the id 5"),
        ({"indices": [-1, 1, 2, 3]}, "feature 0 has the id -1"),
        ({"indices": torch.ones(4)}, "int32 or int64"),
        ({"indices": [[0, 1], [2, 3]]}, "one dimension"),
        ({"dims": [4]}, "rows has 2 values and dims 1"),
        ({"rows": [9, 0]}, "rows has 0"),
        ({"per_sample_weights": [1.0]}, "1 per_sample_weights for 4"),
        ({"batch_size_per_feature_per_rank": [[1], [2]]}, "adds up to 3 bags"),
        ({"feature_table_map": [0, 1], "embedding_specs": [(9, 4)]}, "feature_table_map"),
    ],
)
def test_a_bad_batch_names_its_fault(change, phrase):
    with pytest.raises(GpuperfError, match=phrase):
        TBEConfig.from_batch(
            **{"indices": [0, 1, 2, 3], "offsets": [0, 2, 4], "rows": [9, 5], "dims": [4, 4], **change}
        )


@pytest.mark.parametrize("s", [0.0, 0.7, 1.1, 1.6, 2.5])
@pytest.mark.parametrize("shifted", [False, True], ids=["same hot ids", "other hot ids"])
def test_replay_keeps_lengths_their_spread_and_skew(s, shifted):
    indices, offsets = batch((50_000, 20_000, 20_000), (20_000,) * 3, (2.24, 0.66, 12), poisson=True, s=s)
    indices[offsets[40_000] :] = (indices[offsets[40_000] :] + 777 * shifted) % 20_000
    config = TBEConfig.from_batch(indices, offsets, (50_000, 20_000, 20_000), (8, 8, 8))
    replayed = again(config, config.requests(seed=1)[0])
    assert replayed.pooling_params.Ls == pytest.approx(config.pooling_params.Ls, rel=1e-3)
    assert replayed.pooling_params.sigma_L == config.pooling_params.sigma_L
    for old, new in zip(*([c.indices_params, *c.indices_params_list] for c in (config, replayed)), strict=True):
        assert sum(new.heavy_hitters) == pytest.approx(sum(old.heavy_hitters), abs=0.02)


def test_constant_lengths_stay_constant_and_seeds_repeat():
    config = TBEConfig.from_batch(*batch(lengths=(2, 10)), [1000] * 2, [8] * 2, torch.ones(768))
    first, second = config.requests(2, seed=3)
    assert first.offsets.diff().tolist() == [2] * 64 + [10] * 64
    assert first.per_sample_weights.shape == (768,)
    assert not torch.equal(first.indices, second.indices)
    assert torch.equal(first.indices, config.requests(1, seed=3)[0].indices)
    assert not torch.equal(first.indices, config.requests(1, seed=4)[0].indices)


CORE = {
    "T": 2, "E": 1576.0, "D": 24.0, "mixed_dim": True, "weighted": False, "use_cpu": True,
    "batch_params": {"B": 4000, "sigma_B": None, "vbe_distribution": None, "vbe_num_ranks": None},
    "indices_params": {"heavy_hitters": [0.2], "zipf_q": 1.0, "zipf_s": 1.0, "index_dtype": "torch.int64", "offset_dtype": "torch.int64"},
    "pooling_params": {"L": 20, "sigma_L": 4, "length_distribution": "normal"},
}  # fmt: skip


def test_older_files_load(tmp_path):
    old = TBEConfig.from_dict(CORE)
    lengths = old.requests()[0].offsets.diff().float()
    assert (old.rows, type(old.D), lengths.mean()) == ((1576, 1576), int, 20)
    assert lengths.std() == pytest.approx(4, rel=0.05)
    version_1_4 = TBEConfig.from_dict({**CORE, "Es": [9, 3143], "Ds": [16, 32], "Ls": [1.5, 3.0], "Bs": [10, 30]})
    request = version_1_4.requests()[0]
    assert (request.offsets[[10, 40]].tolist(), request.batch_size_per_feature_per_rank) == ([15, 105], [[10], [30]])
    version_1_4.save(tmp_path / "config.json")
    assert TBEConfig.load(tmp_path / "config.json") == version_1_4


@pytest.mark.parametrize(
    ("change", "phrase"),
    [
        ({"T": 0}, "T is 0, and must be bigger"),
        ({"Es": [1]}, "1 values in Es"),
        ({"pooling_params": {}}, "pooling_params must contain .'L'"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, change, phrase):
    (tmp_path / "bad.json").write_text(json.dumps({**CORE, **change}))
    with pytest.raises(GpuperfError, match=f"bad.json.*{phrase}"):
        TBEConfig.load(tmp_path / "bad.json")


def test_the_estimate_command(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    indices, offsets = batch()
    torch.save(indices, "indices.pt")
    np.save("offsets.npy", offsets.numpy())
    args = ["tbe", "estimate", "--indices=indices.pt", "--offsets=offsets.npy", "--dims=8"]
    assert (
        json.loads(cli(*args, "--rows=1000,1000"))
        == TBEConfig.from_batch(indices, offsets, [1000] * 2, [8] * 2).to_dict()
    )
    assert "out of range" in cli(*args, "--rows=5", code=2)
    (tmp_path / "indices.pt").write_text("junk")
    assert "indices.pt is not a tensor" in cli(*args, "--rows=5", code=2)


@pytest.mark.parametrize("hot", [50, 1000, 10**7])
def test_replay_keeps_the_working_set(hot):
    ids = np.random.default_rng(0).integers(hot, size=100_000)
    (request,) = TBEConfig.from_batch(ids, [0, len(ids)], [10**7], [8]).requests()
    assert len(request.indices.unique()) == pytest.approx(len(np.unique(ids)), rel=0.25)
