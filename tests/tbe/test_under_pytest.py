import json
import sys
from unittest import mock

import jsonschema
import pytest

from pytest_gpuperf.tbe import TBEConfig, estimator
from tests import forked
from tests.project import CHECKOUT, PLUGINS

SIX_CALLS = ("--gpuperf-report-dir=out", "--gpuperf-warmup-iters=2", "--gpuperf-max-iters=4")
LOOKUP = """
    class Bag(torch.nn.EmbeddingBag):
        def forward(self, ids):
            work(1)
            return super().forward(ids)

    def test_k(gpuperf, gpuperf_tbe, benchmark):
        bag, ids = Bag(100, 4), torch.zeros(1, 10, dtype=torch.long)
        def fill(): ids.copy_(torch.arange(10).clamp(max=time.calls))  # Iteration i has i + 1 distinct ids.
        {}
"""


def configs(project):
    paths = {int(path.stem.rpartition("-")[2]): path for path in project.path.glob("out/*/tbe-*.json")}
    return {at: TBEConfig.load(paths[at]) for at in sorted(paths)}


def records(path):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    for row in rows:
        jsonschema.validate(row, json.loads((CHECKOUT / "pytest_gpuperf/schemas/stats.schema.json").read_text()))
    return rows


FORMS = {
    "direct": "gpuperf.measure(bag, ids, setup=fill)",
    "model": "gpuperf.measure(torch.nn.Sequential(bag), ids, setup=fill)",
    "watched": "gpuperf_tbe.watch(bag); gpuperf(lambda: (fill(), bag(ids)))",
    "explicit": "gpuperf(lambda: (fill(), gpuperf_tbe.report(ids[0], [0, 10], [100], [4]), work(1)))",
    "declared": "gpuperf_tbe.report(ids[0], [0, 10], [100], [4]); gpuperf.measure(work, setup=fill)",
    "declared, then changed": "gpuperf_tbe.report(ids[0], [0, 10], [100], [4]); gpuperf.measure(lambda: (work(1), ids.zero_()), setup=fill)",
    "pedantic": "benchmark.pedantic(bag, setup=lambda: ((fill() or ids.clone(),), {}), warmup_rounds=2, rounds=4)",
    "changed after": "gpuperf_tbe.watch(bag); gpuperf(lambda: (fill(), bag(ids), ids.zero_())[0])",
    "changed through numpy": "gpuperf_tbe.watch(bag); gpuperf(lambda: (fill(), bag(ids), ids.numpy().fill(0))[0])",
}


@pytest.mark.parametrize("form", FORMS)
def test_each_config_describes_its_own_iteration(project, scripted, form):
    outcome = project.tests(LOOKUP.format(FORMS[form])).run(
        *SIX_CALLS, "--gpuperf-report-interval=2", "--gpuperf-report-start=3"
    )
    counted = 0 if form == "pedantic" else 2  # They are no iterations.
    assert sum(outcome.only["calls"].values()) == scripted.calls == 6 + counted
    assert {at: config.indices_params.heavy_hitters[0] for at, config in configs(project).items()} == {3: 0.7, 5: 0.5}
    assert (project.path / "out" / outcome.run["run_id"]).is_dir()


@pytest.mark.parametrize("form", FORMS)
def test_reporting_enters_no_sample_even_at_every_iteration(project, scripted, form, monkeypatch):
    from pytest_gpuperf.tbe.batch import Batch

    for name, real in (("snapshot", Batch.snapshot), ("same_as", Batch.same_as)):
        monkeypatch.setattr(Batch, name, lambda *args, real=real: (scripted.compute(0.002), real(*args))[1])
    outcome = project.tests(LOOKUP.format(FORMS[form])).run(*SIX_CALLS, "--gpuperf-report-interval=1")
    assert set(outcome.only["samples_s"]) == {0.001}
    assert list(configs(project)) == [0, 1, 2, 3, 4, 5]
    assert ("report-skipped" in outcome.notes) == form.startswith("changed")


def test_the_limit_and_one_fit(project, scripted):
    with mock.patch.object(estimator, "fit", wraps=estimator.fit) as fit:
        project.tests(LOOKUP.format("gpuperf.measure(bag, ids, report_interval=1, report_limit=3)"))
        project.run("--gpuperf-report-dir=out").says("stopped at report_limit, 3")
    assert (list(configs(project)), fit.call_count) == ([0, 1, 2], 1)
    assert len(records(next(project.path.glob("out/*/stats*.jsonl")))) == 4


def test_off_and_bad_input(project, scripted):
    project.tests(LOOKUP.format(FORMS["watched"]))
    project.pytest("--gpuperf-report-dir=out").counts(passed=1).says("needs --gpuperf")
    project.run("--gpuperf-report-interval=1").counts(passed=1)
    assert not (project.path / "out").exists()
    project.run("--gpuperf-report-dir=test_k.py/x").refused("is not a folder")
    project.run("--gpuperf-report-dir=nosuch://user:secret@x").refused("cannot write to nosuch://x/")
    project.run(*SIX_CALLS, "--gpuperf-report-start=5", "--gpuperf-report-end=2").refused("report_end 2 is before")
    outcome = project.tests(LOOKUP.format("gpuperf_tbe.report([7], [0, 3], [5], [4]); gpuperf(work)")).run(*SIX_CALLS)
    assert (outcome.says("offsets end at 3").code, outcome.only["verdict"]) == (1, "new")


@pytest.mark.parametrize("method", ["events", "profiler", "wall"])
def test_statistics_for_any_benchmark(project, gpu, method):
    project.tests("""
        @pytest.mark.parametrize("us", [200])
        def test_k(gpuperf, us):
            layer, x = torch.nn.Linear(3, 2), torch.ones(4, 3)
            gpuperf(lambda x: (layer, sim.machine().kernel(us)), x)
    """)
    run = project.run(*SIX_CALLS, f"--gpuperf-method={method}", "--gpuperf-run-prefix=ci").run
    first, *rows = records(next(project.path.glob("out/ci-*/stats*.jsonl")))
    assert (first["run_id"], first["params"], first["inputs"]) == (run["run_id"], {"us": 200}, ["float32[4,3]"])
    assert first["modules"][0]["parameter_bytes"] == 32
    assert [row["iteration"] for row in rows] == list(
        range(sum(run["results"][0]["calls"].values()) - 2)
    )  # Two are counted.
    timed = [row for row in rows if row["phase"] == "timed"]
    assert [row["device_s"] for row in timed] == pytest.approx(run["results"][0]["samples_s"], rel=1e-4)
    assert timed[-1]["mean_device_s"] == pytest.approx(sum(row["device_s"] for row in timed) / 4)
    assert rows[0]["phase"] == "warmup" and rows[0]["host_s"] < 50e-6 and rows[0]["memory"]["allocated_bytes"] > 0


def test_two_gloo_ranks_stay_in_step_and_log_ddps_figures(project, tmp_path, monkeypatch):
    project.tests(f"""
        def test_k(gpuperf):
            rank = int(os.environ["RANK"])
            torch.set_num_threads(1)
            torch.distributed.init_process_group("gloo", "file://{tmp_path}/meet", rank=rank, world_size=2)
            model, x = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64)), torch.ones(8, 64)
            gpuperf.measure(lambda: model(x).sum().backward(), warmup_iters=4 + 5 * rank, max_iters=9 - 5 * rank)
    """)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    ranks = []
    for rank in "01":
        monkeypatch.setenv("RANK", rank)
        ranks.append(forked.pytest([*PLUGINS, "--gpuperf", "--gpuperf-report-dir=out"], tmp_path / rank))
    assert [process.wait() for process in ranks] == [0, 0]
    for rank in range(2):
        first, *rows = records(next(project.path.glob(f"out/*/stats*-rank{rank}.jsonl")))
        assert (first["rank"], first["world_size"], first["ddp"]["bucket_sizes"]) == (rank, 2, [65 * 64 * 4])
        assert all(rows[-1]["ddp"][f"mean_{name}_s"] > 0 for name in ("forward", "backward", "communication"))


def test_a_bucket(project, scripted, monkeypatch):
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        given = {"ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port()), "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}  # fmt: skip
        for name, value in given.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        client = boto3.client("s3")
        client.create_bucket(Bucket="perf")
        project.tests(LOOKUP.format(FORMS["direct"]))
        project.run("--gpuperf-report-dir=s3://absent/x").refused("cannot write to s3://absent/x")
        run_id = project.run("--gpuperf-report-dir=s3://perf/nightly", "--gpuperf-report-end=0").run["run_id"]
        stats, config = sorted(item["Key"] for item in client.list_objects_v2(Bucket="perf")["Contents"])
        assert stats.startswith(f"nightly/{run_id}/stats")
        assert json.load(client.get_object(Bucket="perf", Key=config)["Body"])["E"] == 100
    finally:
        server.stop()


def test_a_folder_of_configs_is_a_parametrised_benchmark(project, scripted):
    project.tests("""
        @pytest.mark.gpuperf_replay("captured")
        def test_k(gpuperf, gpuperf_tbe_config): gpuperf(work, gpuperf_tbe_config.E)
    """)
    project.run().counts(errors=1).says("found no .json file")
    for rows in (2, 3):
        TBEConfig.from_batch([0], [0, 1], [rows], [4]).save(project.path / f"captured/rows{rows}.json")
    assert {name: row["median_s"] for name, row in project.record().results.items()} == {
        "test_k[rows2]": 0.002,
        "test_k[rows3]": 0.003,
    }
    TBEConfig.from_batch([0], [0, 1], [9], [4]).save(project.path / "captured/rows3.json")
    project.write("captured/torn.json", "{")
    outcome = project.run().counts(passed=2, errors=1).says("torn.json is cut short")
    assert list(outcome.verdicts.values()) == ["unchanged", "incomparable"]


def test_a_lookup_inside_a_compiled_function_is_named_and_the_function_stays_compiled(project, scripted):
    project.tests("""
        def test_k(gpuperf, gpuperf_tbe):
            bag, ids = gpuperf_tbe.watch(torch.nn.EmbeddingBag(100, 4)), torch.zeros(1, 10, dtype=torch.long)
            compiled = torch.compile(lambda: bag(ids), backend="eager", fullgraph=True)
            gpuperf.measure(lambda: (work(1), compiled()), warmup_iters=12, max_iters=4, report_dir="out")
    """)
    project.run().counts(passed=1).says("one inside torch.compile cannot be seen")


def test_a_checkpoints_repeat_is_no_lookup(project, scripted):
    step = "checkpoint(lambda: bag(ids).square(), use_reentrant=False).sum().backward()"
    source = LOOKUP.format(
        f"from torch.utils.checkpoint import checkpoint; gpuperf_tbe.watch(bag); gpuperf(lambda: {step})"
    )
    project.tests(source).run(*SIX_CALLS).counts(passed=1)
    assert len(list(project.path.glob("out/*/tbe-*.json"))) == 6  # One for each call.
