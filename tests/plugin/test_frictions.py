"""Twenty things that go wrong when a regression gate is built on pytest-benchmark alone, each on its own fixture."""

import json
import sys
from xml.etree import ElementTree

import pytest

from tests.lab.conftest import CONFTEST

pytestmark = pytest.mark.usefixtures("scripted")


def suite(project, matmul=1, softmax=2, name="matmul"):
    return project.tests(
        f"def test_{name}(benchmark): benchmark(work, {matmul})\ndef test_softmax(benchmark): benchmark(work, {softmax})\n"
    )


@pytest.fixture
def recorded(project):
    suite(project).record()
    return project


def test_01_accepting_one_leaves_the_others_gated(recorded, cli):
    suite(recorded, 5, 4).run()
    cli("accept", "-k", "softmax", "--reason=exact exponent")
    assert recorded.run().verdicts == {"test_matmul": "slower", "test_softmax": "unchanged"}


def test_02_a_renamed_test_is_named(recorded):
    suite(recorded, 5, name="mm").run("--gpuperf-strict").counts(failed=1, passed=1).says("renamed from test_matmul?")


@pytest.mark.long
def test_03_xdist_times_and_gates(recorded):
    recorded.write("conftest.py", CONFTEST)
    outcome = suite(recorded, 5).run("-p", "xdist", "-n2", "--benchmark-only", "--benchmark-json=out.json")
    assert "automatically disabled" not in outcome.counts(failed=1, passed=1).text
    assert len(json.loads((recorded.path / "out.json").read_text())["benchmarks"]) == 2


def test_04_a_retry_fails_again(recorded):
    for _ in range(2):
        suite(recorded, 5).run("--benchmark-autosave").counts(failed=1, passed=1)


def test_05_each_device_has_its_own_baselines(project):
    suite(project, 1).record("--gpuperf-device-key=h100")
    suite(project, 4).record("--gpuperf-device-key=a100")
    project.run("--gpuperf-device-key=h100").counts(failed=1, passed=1)


def test_06_two_limits_both_count(recorded):
    outcome = suite(recorded, 3, 2).run("--gpuperf-budget=5ms", "--gpuperf-tolerance=10%")
    assert outcome.results["test_matmul"]["reason"] == "remeasure"
    assert (
        recorded.run("--gpuperf-budget=2.5ms", "--gpuperf-tolerance=900%").results["test_matmul"]["reason"] == "budget"
    )


def test_07_junit_has_the_failure_and_its_numbers(recorded):
    assert "Traceback" not in suite(recorded, 3).run("--junitxml=junit.xml").text
    (failure,) = ElementTree.parse(recorded.path / "junit.xml").iter("failure")
    assert "1.00 ms -> 3.00 ms" in failure.get("message")


def test_08_a_fractional_tolerance(recorded):
    suite(recorded, 1.04, 2.04).run("--gpuperf-tolerance=2.5%").counts(failed=1, passed=1)


def test_09_a_limit_for_one_test(recorded):
    recorded.tests(
        "@pytest.mark.gpuperf(tolerance='50%')\ndef test_matmul(benchmark): benchmark(work, 1.4)\ndef test_softmax(benchmark): benchmark(work, 2.8)"
    )
    assert recorded.run().verdicts == {"test_matmul": "unchanged", "test_softmax": "slower"}


def test_10_no_baseline_yet_is_said_and_no_usage_error(project):
    assert suite(project).run().says("not recorded yet", "0 of 2 judged: 2 new").code == 0


def test_11_a_conflict_marker_stops_the_run(recorded):
    recorded.baseline.write_text(recorded.baseline.read_text().replace("\n\n", "\n<<<<<<< HEAD\n", 1))
    recorded.run().refused("merge conflict marker")


def test_12_baselines_outside_the_project(project, tmp_path):
    suite(project).record(f"--gpuperf-baselines={tmp_path}")
    (path,) = tmp_path.glob("*.json")
    path.write_text(path.read_text().replace('"python": "', '"python": "0.'))
    project.run(f"--gpuperf-baselines={tmp_path}").counts(passed=2).says("since the baseline: python")


def test_13_a_failed_test_is_not_saved(project):
    project.tests("def test_good(benchmark): benchmark(work)\ndef test_bad(benchmark): assert not benchmark(work)")
    project.run("--gpuperf-update", "--benchmark-json=out.json")
    assert (
        list(project.entries)
        == [row["name"] for row in json.loads((project.path / "out.json").read_text())["benchmarks"]]
        == ["test_good"]
    )


def test_14_a_slow_first_call_costs_no_samples(project):
    row = (
        project.tests("def test_k(benchmark): benchmark(lambda: work(0.1 if time.calls else 300))")
        .run("--benchmark-max-time=0.2")
        .only
    )
    assert len(row["samples_s"]) > 100 and max(row["samples_s"]) == 0.0001


def test_15_reordered_dtypes_swap_no_baselines(project):
    source = "@pytest.mark.parametrize('dtype', [{}])\ndef test_k(benchmark, dtype): benchmark(work, dtype.itemsize)"
    project.tests(source.format("torch.float32, torch.float16")).record()
    assert project.entries["test_k[dtype0]"]["workload"]["params"] == {"dtype": "torch.float32"}
    assert set(project.tests(source.format("torch.float16, torch.float32")).run().verdicts.values()) == {"incomparable"}


def test_16_a_change_is_one_line_of_one_file(recorded):
    before = recorded.baseline.read_text().splitlines()
    suite(recorded, 3).record("-k", "matmul")
    after = recorded.baseline.read_text().splitlines()
    assert len(after) < 25 and sum(a != b for a, b in zip(before, after, strict=True)) == 1


def test_17_forward_and_backward_in_one_test(project):
    project.tests("def test_k(benchmark, gpuperf): benchmark(work, 1); gpuperf.measure(work, 2, name='backward')")
    assert list(project.run().results) == ["test_k", "test_k::backward"]


def test_18_old_and_new_share_a_row(recorded):
    suite(recorded, 1, 3).run().says("test_softmax  2.00 ms -> 3.00 ms  +50.0%")


def test_19_a_missing_extra_is_named_up_front(cli, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "ruptures", None)
    for name in ("trends", "changes"):
        monkeypatch.delitem(sys.modules, f"pytest_gpuperf.history.{name}", raising=False)
        monkeypatch.delattr(f"pytest_gpuperf.history.{name}", raising=False)
    assert "pytest-gpuperf[report]" in cli("report", f"--history={tmp_path}", f"--html={tmp_path}/x.html", code=2)


def test_20_reassigned_extra_info_is_kept(project):
    project.tests("def test_k(benchmark): benchmark(work); benchmark.extra_info = {'tflops': 3}")
    assert project.run().only["extra_info"] == {"tflops": 3}
