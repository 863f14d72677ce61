import importlib.util
import json

import pytest

pytestmark = pytest.mark.usefixtures("scripted")


def test_off_calls_once_and_writes_nothing(project, scripted):
    project.tests("""
        def test_k(gpuperf):
            assert gpuperf(lambda a, name: a + name, 1, name=2) == 3
            prepared = []
            m = gpuperf.measure(work, name="long", setup=lambda: prepared.append(1), warmup_iters=50)
            assert (m.result, m.measured, m.median_s, m.samples_s, m.calls, prepared) == (1, False, None, (), None, [1])
    """)
    outcome = project.pytest("-p", "no:cacheprovider").counts(passed=1)
    assert scripted.calls == 1
    assert "gpuperf:" not in outcome.text
    assert {path.name for path in project.path.rglob("*") if path.is_file()} == {"pytest.ini", "test_k.py"}


HEAVY = ("torch", "numpy", "scipy", "jsonschema", "fsspec")


@pytest.mark.parametrize("own", ["", "fsspec"], ids=["plain", "one that the project imports is seen"])
def test_off_imports_nothing_heavy(project, own):
    assert all(map(importlib.util.find_spec, HEAVY)), "one that is not installed could never be seen"
    project.write(
        "conftest.py",
        f"""
        import atexit, sys
        {own and f"import {own}"}
        atexit.register(lambda: print("loaded:", *(name for name in {HEAVY} if name in sys.modules), "and no other"))
        """,
    )
    project.write(
        "test_k.py",
        """
        import pytest

        @pytest.mark.gpuperf(tolerance="2%")
        def test_k(gpuperf, gpuperf_tbe):
            gpuperf_tbe.report([0], [0, 1], [1], [4])
            assert gpuperf(abs, -1) == 1
            assert gpuperf.compare({"a": abs, "b": abs}, -1)["b"].result == 1

        def test_b(benchmark):
            benchmark.pedantic(abs, [-1])
        """,
    )
    project.pytest("-m", "gpuperf", fresh="cold").counts(passed=2).says(f"loaded: {own and f'{own} '}and no other")


def test_strict_without_the_flag_says_that_nothing_was_compared(project):
    project.one("gpuperf(work)").pytest("--gpuperf-strict", "-q").says("--gpuperf-strict needs --gpuperf")


def test_measurement_has_the_timing_fields_and_the_first_result(project):
    project.tests("""
        def test_k(gpuperf):
            m = gpuperf.measure(work, 2, kwargs={"fixed": True}, flops=4e9, nbytes=1e6, warmup_iters=2, max_iters=5)
            assert (m.measured, m.result, m.method, m.l2, len(m.samples_s)) == (True, 1, "wall", "warm", 5)
            assert (m.median_s, m.tflops, m.gbps) == pytest.approx((0.002, 2.0, 0.5))
    """)
    project.run().counts(passed=1).says("2.00 TFLOP/s", "0.500 GB/s")


def test_setup_runs_before_every_call_and_is_not_timed(project):
    project.tests("""
        def test_k(gpuperf):
            order = []
            gpuperf.measure(lambda: (order.append("call"), work(0.001)), setup=lambda: (order.append("setup"), work(3)))
            assert order == ["setup", "call"] * (len(order) // 2)
    """)
    assert project.run().counts(passed=1).only["median_s"] == pytest.approx(1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("gpuperf(work); gpuperf(work)", "a second measurement in one test needs a name"),
        ("gpuperf.measure(work, name='a'); gpuperf.measure(work, name='a')", "already has a measurement named 'a'"),
        ("gpuperf(work())", "must be a function, not int"),
        (
            "gpuperf.measure(work, warmup_mss=1)",
            "unknown keyword 'warmup_mss' in gpuperf.measure(): did you mean 'warmup_ms'",
        ),
        (
            "gpuperf.measure(work, tolerance=5)",
            "bad tolerance 5 from gpuperf.measure(): that is ambiguous; write 5% or 0.05",
        ),
        ("gpuperf.measure(work, device='cpu')", "applies to the whole run"),
        ("gpuperf.measure(work, flops=-1)", "bad flops -1"),
        ("gpuperf.measure(work, method='events')", "it needs CUDA"),
        ("gpuperf(lambda: (work() for _ in 'a'))", "returned a generator"),
    ],
)
def test_misuse_fails_the_test_in_one_line(project, call, message):
    outcome = project.one(call).run("--gpuperf-update", "--gpuperf-device=cpu").counts(failed=1).says(message)
    assert "pytest_gpuperf/" not in outcome.text
    assert not (project.path / "baselines").exists()


@pytest.mark.parametrize(
    "call",
    [
        "gpuperf(lambda: 1 / 0)",
        "gpuperf(lambda: 1 / (work() - 30))",
        "gpuperf(work); assert False",
        "gpuperf.measure(work, setup=[].pop)",
    ],
)
def test_a_test_that_fails_records_nothing(project, call):
    outcome = project.one(call).run("--gpuperf-update", "--benchmark-json=b.json").counts(failed=1)
    assert outcome.run["results"] == []
    assert outcome.run["unmeasured"] == [{"id": "test_k.py::test_k", "why": "the test failed"}]
    assert not (project.path / "baselines").exists()
    assert not (project.path / "b.json").exists()


def test_every_unmeasured_benchmark_is_counted_and_named(project):
    project.tests("""
        @pytest.fixture
        def breaks_later():
            yield
            raise OSError
        def test_idle(gpuperf): pass
        def test_torn(gpuperf, breaks_later): gpuperf(work)
        @pytest.mark.gpuperf(requires="xpu")
        def test_elsewhere(gpuperf): raise AssertionError
        def test_plain(): pass
        def test_stops(gpuperf): raise KeyboardInterrupt
        def test_never(gpuperf): pass
    """)
    result = project.pytester.runpytest_inprocess("-p", "pytest_gpuperf.plugin", "--gpuperf", no_reraise_ctrlc=True)
    result.stdout.fnmatch_lines(
        [
            "NOT MEASURED*test_idle*made no measurement",
            "NOT MEASURED*test_torn*error in teardown",
            "NOT MEASURED*test_elsewhere*skipped: requires xpu",
            "NOT MEASURED*test_stops*did not finish",
            "NOT MEASURED*test_never*not run",
            "0 of 5 judged: 5 not measured",
        ]
    )


def test_measuring_in_a_fixture_or_through_getfixturevalue(project):
    project.tests("""
        @pytest.fixture
        def timed(gpuperf):
            return gpuperf(work)
        def test_fixture(timed): pass
        def test_dynamic(request): request.getfixturevalue("gpuperf")(work)
    """)
    assert project.run().verdicts == {"test_fixture": "new", "test_dynamic": "new"}


def test_run_file_and_run_id(project):
    project.one("gpuperf(work); gpuperf.measure(work, name='backward')")
    commit = project.commit()
    run = project.run("--gpuperf-run-prefix=nightly").run
    assert (run["format"], run["commit"], run["dirty"]) == (2, commit, False)
    assert run["run_id"].startswith("nightly-") and len(run["run_id"]) == len("nightly-") + 36
    assert [row["id"] for row in run["results"]] == ["test_k.py::test_k", "test_k.py::test_k::backward"]
    assert json.loads((project.path / ".pytest_cache/d/gpuperf/last-run.json").read_text()) == run
    assert len(project.run().run["run_id"]) == 36


def test_results_reach_pytest_benchmark_with_one_table(project):
    project.one("gpuperf(work, 2)")
    outcome = project.run("--benchmark-json=b.json", "--benchmark-save=kept")
    (saved,) = project.path.glob(".benchmarks/*/*_kept.json")
    for path in (project.path / "b.json", saved):
        (row,) = json.loads(path.read_text())["benchmarks"]
        assert (row["fullname"], row["group"], row["extra_info"]["gpuperf"]["verdict"]) == (
            "test_k.py::test_k",
            "k",
            "new",
        )
        assert (row["stats"]["median"], row["stats"]["rounds"]) == (
            pytest.approx(0.002),
            len(outcome.only["samples_s"]),
        )
    assert "Name (time in" not in outcome.text
    project.run("--benchmark-columns=median").says("Name (time in")
