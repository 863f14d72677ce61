"""A config builds its own tables, and the command that times a folder of them."""

import json
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.tbe import TBEConfig
from tests.project import CHECKOUT
from tests.tbe.batches import batch, skewed
from tests.tbe.test_config import CORE

needs_fbgemm = pytest.mark.skipif(sys.platform != "linux", reason="fbgemm-gpu-cpu is built for Linux")


def config(dims=(8, 16, 16), bags=(6, 6, 6), weighted=False, per_rank=None, table_map=(0, 1, 1)):
    rows = [(100, 50)[table] for table in table_map]
    indices, offsets = batch(rows, bags, (3, 0.7, 5), poisson=True)
    weights = indices if weighted else None
    return TBEConfig.from_batch(indices, offsets, rows, dims, weights, per_rank, feature_table_map=table_map)


SHAPES = {
    "mixed dims and a shared table": {},
    "features out of order": {"table_map": (1, 0, 1), "dims": (16, 8, 16)},
    "weights": {"weighted": True},
    "variable batch": {"bags": (6, 3, 9), "per_rank": [[3, 3], [1, 2], [4, 5]], "weighted": True},
}


def tables(module):
    return (
        module.split_embedding_weights()
        if hasattr(module, "embedding_specs")
        else [p.data for p in module.parameters()]
    )


@needs_fbgemm
@pytest.mark.parametrize(
    ("shape", "options"),
    [
        *((shape, {}) for shape in SHAPES.values()),
        ({}, {"pooling": "mean"}),
        ({"dims": (8, 8, 8)}, {"pooling": "none"}),
    ],
    ids=[*SHAPES, "mean", "none"],
)
def test_plain_torch_computes_and_learns_what_fbgemm_does(shape, options):
    theirs, ours = (
        config(**shape).replay(backend=name, backward=True, count=2, **options) for name in ("auto", "torch")
    )
    assert (theirs.backend, ours.backend, len(tables(ours.module))) == ("fbgemm", "torch", 2)
    for one, other in zip(tables(theirs.module), tables(ours.module), strict=True):
        one.copy_(other.normal_())
    before, request = tables(ours.module)[0].clone(), vars(ours.requests[0])
    torch.testing.assert_close(ours.module(**request), theirs.module(**request))
    for _ in range(3):
        torch.testing.assert_close(ours(), theirs())
    torch.testing.assert_close(tables(ours.module), list(tables(theirs.module)))
    assert not torch.equal(before, tables(ours.module)[0])


@needs_fbgemm
@pytest.mark.parametrize("precision", ["fp16", "int8", "int4"])
@pytest.mark.parametrize("weighted", [False, True])
def test_other_precisions(precision, weighted):
    replay = config(weighted=weighted).replay(precision=precision)
    out, exact = replay().float(), config(weighted=weighted).replay()()
    assert ("IntNBit" in type(replay.module).__name__) == precision.startswith("int")
    torch.testing.assert_close(out, exact, rtol=0.01, atol=1e-4)


def test_a_backward_pass_that_torch_cannot_make_is_refused():
    with pytest.raises(GpuperfError, match="features that share a table"):
        config().replay(backend="torch", precision="fp16", backward=True)


@needs_fbgemm
def test_fbgemm_never_gets_the_int32_ids_that_corrupt_its_heap():
    narrow = TBEConfig.from_batch(np.int32([1, 2, 3]), [0, 1, 2, 3], [9, 9], [4, 4], None, [[1], [2]])
    module, (request,) = narrow.module(), narrow.requests()
    module.forward = lambda indices, *args, **kwargs: indices.dtype
    assert (module(**vars(request)), module(*vars(request).values())) == (torch.int64, torch.int64)


def test_without_fbgemm_or_for_dims_that_it_refuses(monkeypatch):
    assert config(dims=(8, 6, 6)).replay().backend == "torch"
    monkeypatch.setitem(sys.modules, "fbgemm_gpu", None)
    replay = config().replay(count=2)
    first, second, third = replay(), replay(), replay()
    assert (replay.backend, first.shape, first.requires_grad) == ("torch", (6, 40), False)
    assert torch.equal(first, third) and not torch.equal(first, second)
    with pytest.raises(GpuperfError, match="needs FBGEMM, and it is not installed"):
        config().module(backend="fbgemm")


@pytest.mark.parametrize(
    ("change", "options", "phrase"),
    [
        ({"E": 10**15}, {}, "tables need .* GiB, and cpu has"),
        ({"pooling_params": {"L": 1e15}}, {}, "batches need"),
        ({}, {"precision": "int8", "backward": True}, "no backward pass"),
        ({}, {"pooling": "sun"}, "did you mean 'sum'"),
        ({"weighted": True}, {"pooling": "mean"}, "weighted lookup is summed"),
        ({}, {"count": 0}, "count of 1 or more"),
    ],
)
def test_what_cannot_be_replayed_says_why(change, options, phrase):
    with pytest.raises(GpuperfError, match=phrase):
        TBEConfig.from_dict(CORE | change).replay(**options)


def documents(features):
    def numbers(least, most):
        return st.integers(least, most) | st.integers(least, most).map(float)

    def each(values):
        return st.none() | st.lists(values, min_size=features, max_size=features)

    def record(**fields):
        return st.fixed_dictionaries(fields)

    law, dtype = st.sampled_from(["normal", "uniform", None]), st.sampled_from(["torch.int32", "torch.int64"])
    sigma, positive = st.none() | st.floats(0, 6), st.floats(1e-3, 4) | st.sampled_from([1, 1e-30, 1e30])
    heavy = st.lists(st.floats(0, 0.04), max_size=25) | st.sampled_from([[1], [0.5, 0.5], [0.01] * 20, [0.05] * 20])
    ids = record(heavy_hitters=heavy, zipf_q=positive, zipf_s=positive, index_dtype=dtype, offset_dtype=dtype)
    dims = st.sampled_from([1, 4, 8.0])
    return record(
        T=st.sampled_from([features, float(features)]), E=numbers(1, 300), D=dims, mixed_dim=st.booleans(),
        weighted=st.sampled_from([True, False, 0, 1, None]), indices_params=ids, indices_params_list=each(ids),
        batch_params=record(B=numbers(1, 30), sigma_B=sigma, vbe_distribution=law, vbe_num_ranks=st.none() | numbers(1, 3), Bs=each(numbers(1, 9))),
        pooling_params=record(L=st.floats(0.01, 9), sigma_L=sigma, length_distribution=law, Ls=each(st.floats(0, 9))),
        Es=each(numbers(1, 300)), Ds=each(dims), feature_table_map=each(numbers(0, 3)),
        embedding_specs=st.none() | st.lists(st.tuples(numbers(1, 300), dims), max_size=3),
    )  # fmt: skip


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 3).flatmap(documents), st.sampled_from(["auto", "torch"]), st.sampled_from(["auto", "fitted"]))
def test_whatever_loads_also_replays(document, backend, ids):
    loaded = TBEConfig.from_dict(document)
    replay = loaded.replay(backend=backend, backward=True, count=1, ids=ids)
    (request,) = replay.requests
    TBEConfig.from_batch(
        request.indices, request.offsets, loaded.rows, loaded.dims, None, request.batch_size_per_feature_per_rank
    )
    assert replay().isfinite().all()


@pytest.mark.parametrize("s", [0.0, 0.7, 1.2])
@pytest.mark.parametrize("hashed", [False, True], ids=["ranked", "hashed"])
def test_a_replay_reads_as_many_rows_and_pages_as_the_traffic_did(s, hashed):
    random, rows, count = np.random.default_rng(0), (200_000, 300_000), 20_000
    real = [(random.permutation(n) if hashed else np.arange(n))[skewed(n, count, random, s)] for n in rows]
    found = TBEConfig.from_batch(np.concatenate(real), np.arange(0, 2 * count + 1, 20), rows, [4, 4])
    for theirs, ours in zip(real, found.requests(ids="auto")[0].indices.view(2, -1).numpy(), strict=True):
        assert len(np.unique(ours)) == pytest.approx(len(np.unique(theirs)), rel=0.05)
        assert len(np.unique(ours // 16)) == pytest.approx(len(np.unique(theirs // 16)), rel=0.15)


def test_a_feature_of_one_id_a_bag_stays_one():
    lengths = np.concatenate([np.ones(500, int), np.random.default_rng(0).poisson(9.5, 500)])
    found = TBEConfig.from_batch(np.zeros(lengths.sum(), int), np.append(0, lengths.cumsum()), [9, 9], [4, 4])
    fixed, varying = found.requests(ids="auto")[0].offsets.diff().view(2, -1)
    assert set(fixed.tolist()) == {1} and varying.float().std() > 1


def test_requests_are_those_of_the_last_release():
    (request,) = TBEConfig.load(CHECKOUT / "tests/kernels/tbe_configs/skewed.json").requests(seed=3)
    assert (request.indices[:5].tolist(), int(request.indices.sum()), int(request.offsets.sum())) == (
        [9444, 7, 2487, 244, 3430],
        175786895,
        38792905,
    )


def test_a_replay_is_gated_and_other_tables_are_another_workload(project, scripted):
    test = """
        @pytest.mark.gpuperf_replay("configs")
        def test_k(gpuperf, gpuperf_tbe_config):
            replay = gpuperf_tbe_config.replay(backend="torch", {})
            gpuperf.measure(lambda: (work({}), replay())[1], max_iters=4, warmup_iters=2, confirm="off")
    """
    config().save(project.path / "configs/model.yaml")
    assert not project.tests(test.format("", 1)).record().notes
    assert project.tests(test.format("", 2)).run().verdicts == {"test_k[model]": "slower"}
    assert project.tests(test.format("backward=True", 2)).run().only["verdict"] == "incomparable"


@needs_fbgemm
def test_a_quantised_table_has_its_size_in_the_workload_and_the_statistics(project, scripted):
    outcome = project.tests("""
        from pytest_gpuperf.tbe import TBEConfig
        @pytest.mark.parametrize(("rows", "precision"), [(1024, "int8"), (2048, "int8"), (1024, "int4")])
        def test_k(gpuperf, rows, precision):
            replay = TBEConfig.from_batch([1, 2], [0, 2], [rows], [32]).replay(precision=precision, count=1)
            gpuperf.measure(lambda module: (work(1), replay()), replay.module, max_iters=2, warmup_iters=1)
    """).run("--gpuperf-report-dir=out")
    sizes = {"1024-int8": 1024 * 36, "2048-int8": 2048 * 36, "1024-int4": 1024 * 20}
    assert all(f"uint8[{size}]" in outcome.results[f"test_k[{case}]"]["inputs"] for case, size in sizes.items())
    logs = [json.loads(path.read_text().splitlines()[0]) for path in project.path.glob("out/*/stats-*")]
    found = sorted(log["modules"][0]["buffer_bytes"] for log in logs)
    assert found == pytest.approx(sorted(sizes.values()), abs=1000)


def test_the_command_times_a_folder_and_writes_a_run_file(project, cli, monkeypatch):
    project.write("pytest.ini", "[pytest]\naddopts = --no-such-flag\ngpuperf_max_iters = 3\ngpuperf_warmup_iters = 1\n")
    project.write("conftest.py", "raise SystemExit")
    project.write("configs/notes.txt", "")
    config().save("configs/a.json")
    config(dims=(6, 6, 6)).save("configs/more/b.yml")
    said = cli("tbe", "replay", "configs", "--json=configs/run.json")
    assert "or YAML: notes.txt" in said and "torch, 3 features, " in said and "2 of 2 configs replayed" in said
    run = json.loads((project.path / "configs/run.json").read_text())
    assert {row["id"]: len(row["samples_s"]) for row in run["results"]} == {
        "tbe::replay[a]": 3,
        "tbe::replay[more/b]": 3,
    }

    config(dims=(4, 4, 4)).save("configs/a.json")
    TBEConfig.from_dict(CORE | {"E": 10**15}).save("configs/huge.json")
    said = cli("tbe", "replay", "configs", "--json=new.json", code=1)
    assert "notes.txt, run.json" in said and "huge    FAILED: the config's tables need" in said and "2 of 3" in said
    assert "1 incomparable" in cli("compare", "configs/run.json", "new.json", "--tolerance=9999%")


def test_the_command_refuses_bad_input_before_it_times(project, cli):
    config().save("a.json")
    assert "nowhere does not exist" in cli("tbe", "replay", "nowhere", code=2)
    assert "would overwrite the config" in cli("tbe", "replay", "a.json", "--json=a.json", code=2)
    assert "'abacus'" in cli("tbe", "replay", "a.json", "--device=abacus", code=2)
    project.write("torn.json", "{")
    assert "torn.json is cut short" in cli("tbe", "replay", ".", code=2)
