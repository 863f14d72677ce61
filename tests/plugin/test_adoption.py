"""Tests written for pytest-benchmark, unedited."""

import json

import pytest

SUITE = """
    MS = float(os.environ.get("MS", 1))
    def test_call(benchmark): assert benchmark(work, ms=MS) == time.calls
    def test_decorator(benchmark):
        @benchmark
        def result(): return work(MS)
        assert result == time.calls
    def test_pedantic(benchmark):
        benchmark.pedantic(work, setup=lambda: (work(9) and (MS,), {}), teardown=lambda ms: work(9), rounds=5)
    def test_iterations(benchmark): benchmark.pedantic(work, (MS,), iterations=10, rounds=4, warmup_rounds=2)
    def test_dynamic(request): request.getfixturevalue("benchmark")(work, MS)
    @pytest.fixture
    def wrapped(benchmark): return benchmark
    def test_wrapped(wrapped):
        wrapped(work, MS)
        assert wrapped.stats.stats.median == wrapped.stats["min"] == pytest.approx(MS / 1000)
"""


def test_every_form_is_timed_and_gated(project, scripted, monkeypatch):
    outcome = project.tests(SUITE).record().counts(passed=6)
    assert {row["median_s"] for row in outcome.results.values()} == {0.001}
    assert outcome.results["test_iterations"]["calls"] == {"warmup": 20, "timed": 40, "other": 0}
    assert "Name (time in" not in outcome.text
    project.run("--gpuperf-strict").counts(passed=6)
    monkeypatch.setenv("MS", "2")
    assert set(project.run().counts(failed=6).verdicts.values()) == {"slower"}


def test_a_slow_generator_function_gets_the_usual_five_rounds(project, scripted):
    project.tests("def test_k(benchmark): assert list(benchmark(lambda: (n for n in [work(900)])))")
    assert project.run().counts(passed=1).only["calls"]["timed"] == 5


def test_the_device_is_waited_for(project, gpu):
    project.tests("def test_k(benchmark): benchmark(sim.machine().kernel, 500)")
    row = project.run().only
    assert (row["method"], row["median_s"]) == ("wall", pytest.approx(510e-6, rel=0.02))
    assert project.run("--gpuperf-method=events").only["method"] == "events"


def test_pedantic_keeps_its_order_and_its_counts(project, scripted):
    project.tests("""
        def test_k(benchmark):
            log = []
            def setup(): log.append("s"); return (torch.ones(2),), {"tag": len(log)}
            result = benchmark.pedantic(lambda x, tag: (log.append("c"), work(1, jitter=0.02), tag)[2], setup=setup,
                                        teardown=lambda x, tag: log.append("t"), rounds=3, warmup_rounds=1)
            assert ("".join(log), result) == ("sct" * 4, 10)
    """)
    assert project.record().only["inputs"] == ["float32[2]"]
    project.run("--gpuperf-warmup-ms=25").counts(passed=1)
    project.tests("def test_k(benchmark): benchmark.pedantic(work, rounds=0)").run().counts(failed=1).says(
        "`rounds` must"
    )


def test_marker_options_groups_and_extra_info(project, scripted):
    project.tests("""
        import gc
        @pytest.fixture
        def late(benchmark):
            yield
            benchmark.extra_info["late"] = torch.float16
        class TestK:
            @pytest.mark.benchmark(group="norms", min_rounds=7, max_time=0.002, warmup=True, warmup_iterations=2, disable_gc=True)
            def test_k(self, benchmark, late):
                assert benchmark(lambda: work(1) and gc.isenabled()) is False
                assert gc.isenabled()
                benchmark.extra_info = {"nan": float("nan"), "shape": (1, 2)}
    """)
    row = project.run("--benchmark-json=out.json").only
    assert row["calls"] == {"warmup": 2, "timed": 7, "other": 3}
    (saved,) = json.loads((project.path / "out.json").read_text())["benchmarks"]
    assert saved["extra_info"].pop("gpuperf")["verdict"] == "new"
    assert (saved["name"], saved["group"]) == ("test_k", "norms")
    assert json.dumps(saved["extra_info"]) == '{"nan": NaN, "shape": [1, 2], "late": "UNSERIALIZABLE[torch.float16]"}'
    assert row["extra_info"] == {"nan": "nan", "shape": [1, 2], "late": "torch.float16"}
    project.run("--benchmark-cprofile=tottime").says("ncalls")


@pytest.mark.parametrize(
    "how",
    [
        "@pytest.mark.benchmark(timer=doubled)\ndef test_k(benchmark):",
        "def test_k(benchmark):\n    benchmark._timer = doubled",
    ],
)
def test_a_suites_own_timer_is_kept(project, scripted, how):
    row = project.tests(f"def doubled(): return 2 * time.now\n{how}\n    benchmark(work, 1)").run().only
    assert (row["method"], row["median_s"]) == ("timer:doubled", 0.002)


def test_a_suite_that_resets_the_fixture_gets_a_result_each_time(project, scripted):
    project.tests(
        "def test_k(benchmark):\n    for ms in (1, 2):\n        benchmark._mode = None\n        benchmark(work, ms)"
    )
    assert list(project.run().results) == ["test_k", "test_k::2"]


def test_only_skip_disable_and_off(project, scripted):
    project.tests("def test_a(benchmark): benchmark(work)\ndef test_b(gpuperf): gpuperf(work)\ndef test_plain(): pass")
    assert len(project.run("--benchmark-only").counts(passed=2, skipped=1).results) == 2
    project.run("--benchmark-skip").counts(passed=1, skipped=2).says("0 of 2 judged")
    project.pytest("--benchmark-skip").counts(passed=1, skipped=2)
    project.run("--benchmark-disable").refused("--benchmark-enable")
    assert list(project.run("--gpuperf-kernel=a").results) == ["test_a"]
    project.pytest("--benchmark-max-time=0.001", "-m", "gpuperf").counts(passed=2, deselected=1).says("Name (time in")
    project.pytest("--benchmark-disable", "--gpuperf-kernel=a").counts(passed=1, deselected=2)
    project.pytest("--benchmark-disable", "-k", "gpuperf").counts(passed=1, deselected=2)


@pytest.mark.parametrize("command", [["accept", "--reason=moving over"], ["record"]])
def test_past_results_come_along(project, scripted, cli, command):
    project.tests(
        "@pytest.mark.parametrize('dtype', [torch.half])\ndef test_k(benchmark, dtype): benchmark(work, float(os.environ.get('MS', 1)))"
    )
    project.pytest("--benchmark-json=old.json", "--benchmark-max-time=0.001")
    old = json.loads((project.path / "old.json").read_text())
    old["benchmarks"][0]["stats"] |= {"median": 0.001, "q1": 0.001, "q3": 0.001, "data": [0.001] * 9}
    project.write("old.json", json.dumps(old))
    assert "taken for this one" in cli(command[0], "old.json", *command[1:])
    assert project.run().only["verdict"] == "unchanged"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MS", "1.5")
        project.run().counts(failed=1)
    cli(command[0], "old.json", *command[1:], "--device-key=h100")
    assert (project.path / "baselines/h100.json").exists()


@pytest.mark.parametrize("spread", [[], ["-p", "xdist", "-n1"]], ids=["alone", "xdist"])
def test_its_json_keeps_its_types(project, spread):
    project.tests("""
        @pytest.mark.parametrize("size,options,limit", [((128, 256), {"causal": True, 1: None, "1": 2}, float("inf"))])
        @pytest.mark.parametrize("dtype", [torch.half])
        def test_k(benchmark, size, options, limit, dtype):
            benchmark.group = 7
            benchmark.pedantic(sum, (range(99),), rounds=3, iterations=4)
    """)
    project.pytest("--benchmark-json=theirs.json")
    project.run("--benchmark-json=ours.json", *spread)
    theirs, ours = (
        json.loads((project.path / f"{name}.json").read_text())["benchmarks"][0] for name in ("theirs", "ours")
    )
    keys = ("group", "name", "fullname", "params", "param")
    assert [ours[key] for key in keys] == [theirs[key] for key in keys]
    assert ours["stats"]["iterations"] == 4


@pytest.mark.parametrize(
    ("source", "code"),
    [
        ("async def lazy(): work()", "never-ran"),
        ("def lazy(): yield work()", "never-ran"),
        ("async def lazy(): yield work()", "never-ran"),
        ("def lazy(): return map(work, [1])", "lazy-result"),
        ("def lazy(): return (work() for _ in [1])", "lazy-result"),
    ],
)
def test_work_that_never_ran_is_not_gated_in_silence(project, source, code):
    project.tests(f"{source}\ndef test_k(benchmark): benchmark.pedantic(lazy, rounds=2)")
    outcome = project.record("-Wignore").counts(passed=1).says("runs it to the end")
    assert code in outcome.notes
    assert outcome.says("0 of 1 recorded" if code == "never-ran" else "1 of 1 recorded")
