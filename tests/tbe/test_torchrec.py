"""Watching the real TorchRec, and each kind of FBGEMM's TBE."""

import copy
import os
import pickle
import re
import runpy
import subprocess
import sys
from unittest import mock

import pytest
import torch

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.tbe import TBEConfig, TBEReporter
from tests import forked
from tests.plugin.test_docs import examples
from tests.project import CHECKOUT
from tests.tbe.batches import batch, captured, tbe

if sys.platform != "linux":
    pytest.skip("fbgemm-gpu-cpu is built for Linux", allow_module_level=True)

import torchrec
from fbgemm_gpu import split_table_batched_embeddings_ops_inference as inference
from fbgemm_gpu.split_table_batched_embeddings_ops_training import DenseTableBatchedEmbeddingBagsCodegen
from fbgemm_gpu.tbe.bench.tbe_data_config_loader import TBEDataConfigLoader
from torchrec.distributed import sharding_plan
from torchrec.distributed.quant_embedding_kernel import IntNBitTableBatchedEmbeddingBagsCodegenWithLength
from torchrec.distributed.train_pipeline import TrainPipelineSparseDist
from torchrec.inference.modules import quantize_embeddings, quantize_inference_model, shard_quant_model
from torchrec.modules.fused_embedding_modules import fuse_embedding_optimizer

from tests.tbe.recommender import BAGS, Model, collection, features, shard

ALL_FEATURES = [(100, 8, 1), (200, 16, 2), (200, 16, 7)]


@pytest.fixture
def one_rank(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    yield
    torch.distributed.destroy_process_group()


def described(configs):
    """Each feature's rows, dim and bag length."""
    return sorted(each for c in configs for each in zip(c.rows, c.dims, c.pooling_params.Ls, strict=True))


MODELS = {
    "sharded": lambda: shard(Model(collection("meta"))),
    "data parallel": lambda: shard(Model(collection("meta")), films=sharding_plan.data_parallel()),
    "fused": lambda: fuse_embedding_optimizer(Model(collection()), torch.optim.SGD, {"lr": 0.1}, torch.device("cpu")),
    "quantised": lambda: quantize_embeddings(Model(collection()), torch.qint8, inplace=True),
    "quantised and sharded": lambda: shard_quant_model(quantize_inference_model(Model(collection())), 1, "cpu", "cpu")[
        0
    ],
}


@pytest.mark.parametrize("kind", MODELS)
def test_every_feature_is_captured_at_the_selected_steps(tmp_path, one_rank, caplog, monkeypatch, kind):
    monkeypatch.setattr("torchrec.distributed.global_settings.PROPOGATE_DEVICE", True)  # Or inference is on CUDA.
    model = MODELS[kind]()
    with TBEReporter(tmp_path, report_interval=3, report_start=1) as reporter:
        reporter.watch(model)
        for _ in range(6):
            if (loss := model(features())).requires_grad and not kind.startswith("quantised"):
                loss.backward()
    found = captured(tmp_path)
    assert {at: described(configs.values()) for at, configs in found.items()} == {1: ALL_FEATURES, 4: ALL_FEATURES}
    assert all(name.startswith("sparse.") for name in found[1])
    assert all(config.batch_params.B == BAGS for config in found[1].values())
    assert "gpuperf" not in caplog.text


def test_an_unsharded_collection_gives_one_config_that_fbgemm_loads_and_runs(tmp_path):
    with TBEReporter(tmp_path) as reporter:
        reporter.watch(Model(collection(weighted=True)))(features(weighted=True))
    configs, bags = captured(tmp_path)[0], "sparse.embedding_bags"
    assert sorted(configs) == ["combined", f"{bags}.films", f"{bags}.films.2", f"{bags}.users"]
    theirs = TBEDataConfigLoader.load_from_file(str(next(tmp_path.rglob("tbe-combined-*"))))
    assert (theirs.T, theirs.weighted, theirs.feature_table_map) == (3, True, [0, 1, 1])
    assert described([configs["combined"]]) == ALL_FEATURES
    module = tbe(theirs.embedding_specs, theirs.feature_table_map)
    assert module(**vars(configs["combined"].requests()[0])).shape == (BAGS, 40)


def test_a_model_that_is_sharded_after_it_was_watched(tmp_path, one_rank, caplog):
    with TBEReporter(tmp_path) as reporter:
        shard(reporter.watch(Model(collection("meta"))))(features())
    assert described(captured(tmp_path)[0].values()) == ALL_FEATURES
    assert "gpuperf" not in caplog.text


def test_a_pipeline_that_rewrites_the_model(tmp_path, one_rank):
    class Trained(Model):
        def forward(self, features):
            return (loss := super().forward(features)), loss.detach()

    model = shard(Trained(collection("meta")))
    pipeline = TrainPipelineSparseDist(model, torch.optim.SGD(model.module.dense.parameters()), torch.device("cpu"))
    with TBEReporter(tmp_path, report_interval=2) as reporter:
        reporter.watch(model)
        batches = iter([features() for _ in range(4)])
        for _ in range(4):
            pipeline.progress(batches)
    assert {at: described(each.values()) for at, each in captured(tmp_path).items()} == {
        0: ALL_FEATURES,
        2: ALL_FEATURES,
    }


TWO_RANKS = """
import sys, torch
from pytest_gpuperf.tbe import TBEReporter
from tests.tbe.recommender import Model, collection, features, shard
torch.distributed.init_process_group("gloo", "file://" + sys.argv[2], rank=int(sys.argv[1]), world_size=2)
with TBEReporter("out", run_id="job") as reporter:
    reporter.watch(shard(Model(collection("meta"))))(features()).backward()
torch.distributed.barrier()
"""


def test_a_rank_that_holds_no_table_goes_on_training(tmp_path, warm):
    env = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(CHECKOUT)}
    ranks = [forked.Process(TWO_RANKS, [n, str(tmp_path / "meet")], tmp_path, env, tmp_path / n) for n in "01"]
    assert [rank.wait() for rank in ranks] == [0, 0], [(tmp_path / n).read_text() for n in "01"]
    configs = captured(tmp_path)[0]
    assert all(name.endswith("-rank0") and config.batch_params.B == 2 * BAGS for name, config in configs.items())
    assert described(configs.values()) == ALL_FEATURES


def test_a_sharded_model_under_pytest(project, one_rank):
    project.tests("""
        from tests.tbe.recommender import Model, collection, features, shard
        def test_k(gpuperf): gpuperf.measure(shard(Model(collection("meta"))), features(), max_iters=2, warmup_iters=1)
    """).run("--gpuperf-report-dir=out", "--gpuperf-report-end=0").counts(passed=1)
    assert described(captured(project.path)[0].values()) == ALL_FEATURES


def quantised(kind=inference.IntNBitTableBatchedEmbeddingBagsCodegen, rows=(1000, 500), **options):
    specs = [
        ("", n, dim, inference.SparseType.INT8, inference.EmbeddingLocation.HOST)
        for n, dim in zip(rows, (16, 32), strict=True)
    ]
    module = kind(specs, feature_table_map=[0, 1, 1], device="cpu", **options)
    module.fill_random_weights()
    return module


PRUNED = {"rows": (10, 5), "index_remapping": [torch.arange(rows).int() // 100 for rows in (1000, 500)]}
TBES = {
    "training": lambda: tbe([(1000, 16), (500, 32)], [0, 1, 1]),
    "dense": lambda: DenseTableBatchedEmbeddingBagsCodegen([(1000, 16), (500, 32)], [0, 1, 1], use_cpu=True),
    "quantised": quantised,
    "pruned": lambda: quantised(**PRUNED),
    "lengths": lambda: quantised(IntNBitTableBatchedEmbeddingBagsCodegenWithLength),
}


@pytest.mark.parametrize("kind", TBES)
def test_each_kind_of_tbe_gives_the_same_config(tmp_path, kind):
    indices, offsets = (part.int() for part in batch((1000, 500, 500), (8, 8, 8), (5, 2, 3)))
    second = offsets.diff() if kind == "lengths" else offsets
    with TBEReporter(tmp_path) as reporter:
        module = reporter.watch(TBES[kind](), "op")
        module(indices, second)
        module.forward(indices, second)
    expected = TBEConfig.from_batch(
        indices,
        offsets,
        (1000, 500, 500),
        (16, 32, 32),
        embedding_specs=[(1000, 16), (500, 32)],
        feature_table_map=[0, 1, 1],
    )
    assert captured(tmp_path) == {0: {"op": expected}, 1: {"op": expected}}
    assert "forward" not in vars(module)


def test_a_copy_of_a_watched_tbe_uses_its_own_rows(tmp_path):
    module, inputs = TBEReporter(tmp_path).watch(TBES["dense"]()), batch((500,) * 3, (2,) * 3, (1,) * 3)
    for other in (copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        other.weights.data.zero_()
        assert not other(*inputs).any()
    assert captured(tmp_path) == {}
    assert module(*inputs).any()


def test_ids_that_fbgemm_tolerates_are_counted(tmp_path, caplog):
    module, (indices, offsets) = tbe([(1000, 16), (1000, 16)]), batch()
    indices[[3, 400, 401]] = torch.tensor([1000, -7, 2**40])
    with TBEReporter(tmp_path) as reporter:
        reporter.watch(module, "op")
        module(indices.clone(), offsets)
        module(indices, offsets)  # FBGEMM mends them in place.
        module(indices, offsets)
    found = captured(tmp_path)
    assert found[0] == found[2]
    assert "at iteration 0, ids were out of range, and are reported as row 0: 3 of 640 in op" in caplog.text
    assert "6 of 1920 in op. In op, feature 0 has the id 1000" in caplog.text


def test_what_is_not_understood_is_named(tmp_path, caplog):
    sequences = torchrec.EmbeddingCollection([torchrec.EmbeddingConfig(10, 4, "words", feature_names=["word"])])
    hashed = quantised(**PRUNED, use_array_for_index_remapping=False)
    TBEReporter(tmp_path).watch(torch.nn.ModuleDict({"a": collection(), "b": sequences, "c": hashed}))
    assert "not watched: b.embeddings.words (Embedding), c (IntNBitTableBatchedEmbeddingBagsCodegen);" in caplog.text
    with pytest.raises(GpuperfError, match=r"to watch, only embeddings.words \(Embedding\)"):
        TBEReporter(tmp_path).watch(sequences)


def test_the_docs_lead_from_a_training_job_to_a_gate(project, cli, monkeypatch):
    text = (page := CHECKOUT / "docs/tbe.md").read_text(encoding="utf-8")
    for name, source in examples(page):
        if name != "test_lookup.py":
            project.write(name, source)
    given = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0", "RANK": "0", "WORLD_SIZE": "1", "GLOO_SOCKET_IFNAME": "lo"}
    with mock.patch.dict(os.environ, given):
        runpy.run_path("train.py")
    assert (project.path / re.search(r"^captured/.*", text, re.MULTILINE)[0]).exists()
    *copying, replay = re.search(r"```sh\n(.*?)\n```", text, re.DOTALL)[1].splitlines()
    subprocess.run(" && ".join(copying), shell=True, check=True)
    for name, value in {"MAX_ITERS": "3", "WARMUP_ITERS": "1", "CONFIRM": "off"}.items():
        monkeypatch.setenv(f"GPUPERF_{name}", value)
    assert "fbgemm, 3 features" in cli(*replay.split()[1:])
    notes = {note["code"] for result in project.record().results.values() for note in result["notes"]}
    assert notes <= {"scattered"}  # Three real samples may be.
    verdicts = project.run("--gpuperf-fail-on=new,incomparable").counts(passed=2).verdicts
    assert sorted(verdicts) == ["test_lookup[films-forward]", "test_lookup[films-training]"]
