"""The real FBGEMM is the oracle."""

import json
import sys

import numpy as np
import pytest
import torch

from pytest_gpuperf.tbe import TBEConfig, TBEReporter, estimator
from tests.tbe.batches import batch, skewed, tbe

if sys.platform != "linux":
    pytest.skip("fbgemm-gpu-cpu is built for Linux", allow_module_level=True)

from fbgemm_gpu.tbe.bench.tbe_data_config import TBEDataConfig
from fbgemm_gpu.tbe.bench.tbe_data_config_bench_helper import generate_requests
from fbgemm_gpu.tbe.monitoring.bench_params_reporter import TBEBenchmarkParamsReporter

CASES = {
    "fixed": {},
    "variable lengths": {"lengths": (2.3, 9), "poisson": True},
    "empty bags": {"lengths": (0.6, 0.9), "bags": (300, 300), "poisson": True},
    "weighted": {"weighted": True},
    "mixed dims": {"rows": (500, 3001), "dims": (16, 36)},
    "variable batch": {"bags": (40, 75), "per_rank": [[16, 20, 4], [30, 40, 5]]},
    "shared table": {"specs": [(1000, 32)], "table_map": [0, 0]},
    "uniform": {"s": 0.0, "bags": (2000, 2000)},
}


def both(
    tmp_path, rows=(1000, 1000), dims=(32, 32), weighted=False, per_rank=None, specs=None, table_map=None, **shape
):
    indices, offsets = batch(rows, **shape)
    weights, tables = (
        torch.ones(len(indices)) if weighted else None,
        {"embedding_specs": specs, "feature_table_map": table_map},
    )
    reporter = TBEBenchmarkParamsReporter(1, bucket=str(tmp_path), path_prefix="x")
    theirs = reporter.extract_params(
        torch.tensor(rows), torch.tensor(dims), indices, offsets, weights, per_rank, **tables
    )
    return TBEConfig.from_batch(indices, offsets, rows, dims, weights, per_rank, **tables), json.loads(
        json.dumps(theirs.dict())
    )


@pytest.mark.parametrize("case", CASES)
def test_our_values_equal_its_reporters(tmp_path, case):
    ours, theirs = both(tmp_path, **CASES[case])
    theirs["E"], theirs["D"] = int(theirs["E"]), int(theirs["D"])
    if case == "variable batch":
        assert theirs["batch_params"]["vbe_num_ranks"] == 2  # The number of features.
        theirs["batch_params"]["vbe_num_ranks"] = 3
    assert json.dumps(ours.to_dict()) == json.dumps(theirs)


@pytest.mark.parametrize("seed", range(40))
def test_the_estimator_gives_its_values(seed):
    random = np.random.default_rng(seed)
    rows, count = (int(10 ** random.uniform(1.7, top)) for top in (4.5, 5))
    ids = skewed(rows, count + 200, random, random.uniform(0, 1.8), 10 ** random.uniform(0, 2))
    heavy, q, s, _, _ = torch.ops.fbgemm.tbe_estimate_indices_distribution(torch.from_numpy(ids))
    assert estimator.fit(ids) == (tuple(heavy.tolist()), q, s)
    assert estimator.fit(ids * 2**40) == estimator.fit(ids)


def awkward():
    yield TBEConfig.from_batch([1, 2, 1, 2], [0, 2, 4, 4, 4], [100, 100], [8, 8])
    yield TBEConfig.from_batch([], [0, 0, 0], [100], [8])
    yield TBEConfig.from_batch([5, 6], [0, 1, 2], [100, 100], [8, 8], None, [[2], [0]])
    yield TBEConfig.from_batch(*(part.int() for part in batch()), [1000, 1000], [8, 8])


def test_its_loader_and_generator_accept_our_files(tmp_path):
    for config in [*(both(tmp_path, **shape)[0] for shape in CASES.values()), *awkward()]:
        config.save(tmp_path / "config.json")
        loaded = TBEDataConfig.from_json((tmp_path / "config.json").read_text())
        assert TBEDataConfig.from_dict(config.to_dict()).T == config.T
        (request,) = generate_requests(loaded, 1)
        assert request.offsets[-1] == len(request.indices)


@pytest.mark.parametrize("per_rank", [None, [[30, 34], [10, 6], [50, 62]]])
def test_a_real_tbe_is_watched_and_runs_the_replay(tmp_path, per_rank):
    module, bags = tbe([(1000, 16), (500, 32)], [0, 1, 1]), (64, 16, 112) if per_rank else (64,) * 3
    indices, offsets = batch((1000, 500, 500), bags, (5, 2.5, 3), poisson=True)
    with TBEReporter(tmp_path, report_interval=2, report_start=3) as reporter:
        reporter.watch(module, "op")
        shape = [module(indices, offsets, batch_size_per_feature_per_rank=per_rank).shape for _ in range(6)].pop()
    files = sorted((tmp_path / reporter.run_id).iterdir())
    assert [path.name for path in files] == [f"tbe-op-config-estimation-{at}.json" for at in (3, 5)]
    config = TBEConfig.load(files[0])
    assert (config.Es, config.Ds, config.embedding_specs) == ((1000, 500, 500), (16, 32, 32), ((1000, 16), (500, 32)))
    assert module(**vars(config.requests()[0])).shape == shape


def test_a_real_tbe_under_pytest(project):
    project.tests("""
        from tests.tbe.batches import batch, tbe
        def test_k(gpuperf, gpuperf_tbe):
            module, inputs = tbe([(1000, 16), (1000, 16)]), batch()
            gpuperf(module, *inputs)
            gpuperf_tbe.watch(module)
            gpuperf.measure(lambda: module.forward(*inputs), name="forward")
    """).run("--gpuperf-report-dir=out", "--gpuperf-report-end=0").counts(passed=1)
    assert [TBEConfig.load(path).T for path in project.path.glob("out/*/tbe-*-0.json")] == [2, 2]
