from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.usefixtures("scripted")


@pytest.fixture
def recorded(project):
    project.one("gpuperf(work, 1)").record()
    return project


@pytest.mark.parametrize(("ms", "verdict", "code"), [(1.04, "unchanged", 0), (1.1, "slower", 1), (0.8, "faster", 0)])
def test_steady_verdicts(recorded, scripted, ms, verdict, code):
    before, scripted.calls = recorded.baseline.read_bytes(), 0
    outcome = recorded.one(f"gpuperf(work, {ms})").run()
    assert (outcome.only["verdict"], outcome.only["ratio"], outcome.code) == (verdict, pytest.approx(ms), code)
    assert sum(outcome.only["calls"].values()) == scripted.calls
    assert (outcome.only["calls"]["other"] == 1) == (verdict != "slower")
    assert recorded.baseline.read_bytes() == before


def test_a_regression_is_an_ordinary_failure_with_its_numbers(recorded):
    recorded.one("gpuperf(work, 3)").run("--junitxml=junit.xml").counts(failed=1).says("1 of 1 judged: 1 slower")
    case = ElementTree.parse(recorded.path / "junit.xml").find(".//testcase")
    assert "slower: 1.00 ms -> 3.00 ms  +200.0%, limit 5%" in case.find("failure").get("message")
    properties = {node.get("name"): node.get("value") for node in case.iter("property")}
    assert (properties["gpuperf.verdict"], properties["gpuperf.ratio"]) == ("slower", "3.0")


def test_the_tests_own_assertion_comes_first(recorded):
    outcome = recorded.one("gpuperf(work, 3); assert False, 'wrong answer'").run().counts(failed=1).says("wrong answer")
    assert "slower" not in outcome.text


def test_tolerance_and_fail_on(recorded):
    recorded.one("gpuperf(work, 1.2)")
    assert recorded.run("--gpuperf-tolerance=25%").counts(passed=1).only["verdict"] == "unchanged"
    assert recorded.run("--gpuperf-fail-on=none").counts(passed=1).only["verdict"] == "slower"
    recorded.one("gpuperf(work, 0.5)").run("--gpuperf-fail-on=slower,faster").counts(failed=1)


def test_a_passing_disturbance_fails_only_without_confirmation(recorded, scripted):
    recorded.one("gpuperf.measure(lambda: work(2 if time.calls < 11 else 1), warmup_iters=1, max_iters=10)")
    scripted.calls = 0
    assert recorded.run("--gpuperf-confirm=rerun").only["verdict"] == "unchanged"
    scripted.calls = 0
    row = recorded.run("--gpuperf-confirm=off").only
    assert (row["verdict"], row["calls"]["other"]) == ("slower", 1)


def test_reruns_happen_inside_the_tests_context(recorded):
    recorded.tests("""
        def test_k(gpuperf):
            def kernel():
                assert not torch.is_grad_enabled()
                work(2)
            with torch.no_grad():
                gpuperf(kernel)
    """)
    assert recorded.run().only["verdict"] == "slower"


@pytest.mark.parametrize(
    ("ms", "machine", "verdict"),
    [
        (1, 1, "unchanged"),
        (1.1, 1, "inconclusive"),
        (1.3, 1, "slower"),
        (1, 1.7, "inconclusive"),
        (2, 1, "slower"),
        (2, 1.7, "slower"),
    ],
)
def test_noisy_verdicts(project, scripted, ms, machine, verdict):
    project.one("gpuperf(work, 1, jitter=0.05)").record()
    scripted.machine = machine
    assert project.one(f"gpuperf(work, {ms}, jitter=0.05)").run().only["verdict"] == verdict


@pytest.mark.parametrize("call", ["gpuperf(work, {}, fixed=True)", "gpuperf(nap, {})"], ids=["spin", "sleep"])
def test_probes_never_excuse_a_function_that_keeps_its_own_time(project, scripted, call):
    project.one(call.format(1)).record()
    scripted.machine = 2
    assert project.run().only["verdict"] == "unchanged"
    assert project.one(call.format(1.2)).run().only["verdict"] == "slower"


def test_a_baseline_from_a_slow_minute_does_not_pass_a_regression_as_unchanged(project, scripted):
    scripted.machine = 2
    project.one("gpuperf(work, 1, jitter=0.05)").record()
    scripted.machine = 1
    assert project.one("gpuperf(work, 2, jitter=0.05)").run().only["reason"] == "environment"


def test_a_budget_needs_no_baseline(project):
    assert (
        project.one("gpuperf(work, 0.4)", "budget='500us'").run("--gpuperf-strict").counts(passed=1).only["reason"]
        == "budget"
    )
    project.one("gpuperf(work, 0.6)", "budget='500us'").run().counts(failed=1).says("600 us  over its budget of 500 us")


def test_a_budget_that_is_met_does_not_excuse_a_regression(recorded):
    assert recorded.one("gpuperf(work, 2)", "budget='1s'").run().only["reason"] == "remeasure"


def test_strict(project):
    project.one("gpuperf(work)")
    project.run().counts(passed=1).says("0 of 1 judged: 1 new")
    project.run("--gpuperf-strict").counts(failed=1)
    project.record("--gpuperf-strict")
    assert project.run("--gpuperf-strict").code == 0
    project.run("--gpuperf-strict", "--gpuperf-l2=cold").counts(failed=1).says("incomparable", "l2 warm -> cold")
    assert project.one("pytest.skip()").run("--gpuperf-strict").says("nothing was judged").code == 1
    assert project.run("--gpuperf-strict", "--collect-only").code == 0


@pytest.mark.parametrize(
    "call",
    ["x = torch.ones({}); gpuperf(lambda t: work(), x)", "x = torch.ones({}); gpuperf(lambda: (x, work()))"],
    ids=["argument", "closure"],
)
def test_other_input_shapes_are_incomparable(project, call):
    project.one(call.format(4)).record()
    assert project.one(call.format(8)).run().says("inputs float32[4] -> float32[8]").only["verdict"] == "incomparable"


def test_another_thread_count_is_incomparable(recorded, monkeypatch):
    monkeypatch.setattr("torch.get_num_threads", lambda: 77)
    assert recorded.run().says("-> 77").only["verdict"] == "incomparable"


def test_a_new_torch_is_compared_and_labelled(recorded, monkeypatch):
    monkeypatch.setattr("torch.__version__", "99.0")
    recorded.one("gpuperf(work, 2)").run().counts(failed=1).says("since the baseline: torch", "-> 99.0")


def test_a_renamed_test_is_new_with_a_hint(project):
    source = "def test_{}(gpuperf): gpuperf(work)\ndef test_rms(gpuperf): gpuperf(work)"
    project.tests(source.format("rmsnorm")).record()
    row = project.tests(source.format("rms_norm")).run("-k", "rms_norm").only
    assert (row["verdict"], row["detail"]) == ("new", "not gated; renamed from test_rmsnorm?")


def test_a_deselected_test_is_not_offered_as_an_old_name(project):
    project.tests("def test_a(gpuperf): gpuperf(work)").record()
    project.tests("def test_a(gpuperf): gpuperf(work)\ndef test_b(gpuperf): gpuperf(work)")
    assert project.run("test_k.py::test_b").only["detail"] == "not gated"


@pytest.mark.parametrize(
    "cases",
    [
        ["torch.float32", "torch.float16"],
        ["(64, 64)", "(128, 128)"],
        ["{'n': 1}", "{'n': 2}"],
        ["Shape(1)", "Shape(2)"],
        ["torch.zeros(3)", "torch.ones(3)"],
        ["lambda x: x + 1", "lambda x: x * 1"],
        ["torch.nn.Linear(2, 2)", "torch.nn.Linear(2, 4)"],
    ],
    ids=lambda cases: cases[0],
)
def test_reordered_parameters_are_never_paired_with_the_wrong_baseline(project, cases):
    source = """
        class Shape:
            def __init__(self, n): self.n = n
        @pytest.mark.parametrize("case", [{}, {}])
        def test_k(gpuperf, case): gpuperf(work)
    """
    project.tests(source.format(*cases)).record()
    assert list(project.run().verdicts.values()) == ["unchanged"] * 2
    outcome = project.tests(source.format(*cases[::-1])).run().says("these parameters were recorded as")
    assert list(outcome.verdicts.values()) == ["incomparable"] * 2


def test_random_tensor_parameters_and_edited_lambdas_with_ids_are_still_compared(project):
    source = """
        @pytest.mark.parametrize("x", [torch.randn(2), torch.randn(3)])
        @pytest.mark.parametrize("f", [lambda: work({}), lambda: work()], ids=["ours", "eager"])
        def test_k(gpuperf, x, f): gpuperf(f)
    """
    project.tests(source.format(1)).record()
    assert sorted(project.tests(source.format(2)).run().verdicts.values()) == ["slower"] * 2 + ["unchanged"] * 2


def test_noisy_benchmarks_fold_into_one_line_when_nothing_has_changed(project, scripted):
    project.tests("@pytest.mark.parametrize('n', range(5))\ndef test_k(gpuperf, n): gpuperf(work, jitter=0.05)")
    project.record()
    scripted.machine = 1.5
    outcome = project.run("--gpuperf-strict").counts(passed=5).says("5 noisy", "test_k[0], test_k[1], test_k[2] and 2")
    assert (outcome.code, outcome.text.count("INCONCLUSIVE")) == (0, 1)


def test_a_slowdown_of_every_third_call_fails(project):
    project.one("gpuperf(lambda: work(1, jitter=0.02))").record()
    project.one("gpuperf(lambda: work(1 if time.calls % 3 else 10, jitter=0.02))").run().counts(failed=1)


def test_a_disturbed_pass_does_not_become_the_baseline(project, scripted):
    project.one("gpuperf(lambda: work(5 if time.calls < 60 and time.calls % 5 < 2 else 1, jitter=0.02))").record()
    assert project.entries["test_k"]["anchor"]["jitter"] < 0.05


def test_a_baseline_that_stays_scattered_is_said_to_be_and_still_gates(project):
    project.one("gpuperf(lambda: work(5 if time.calls % 5 < 2 else 1))").record().says("its samples scatter")
    project.one("gpuperf(work, 1.5)").run().counts(failed=1)


@pytest.mark.parametrize(
    ("source", "words"), [("def test_b(gpuperf): pytest.skip()", "gave no result"), ("", "left the suite")]
)
def test_strict_fails_a_recorded_benchmark_that_is_skipped_or_gone(project, source, words):
    kept = "def test_a(gpuperf): gpuperf(work)\n"
    project.tests(kept + "def test_b(gpuperf): gpuperf(work)").record()
    assert project.tests(kept + source).run().code == 0
    assert project.run("--gpuperf-strict").says(f"1 recorded benchmark {words}: test_k.py::test_b").code == 1


def test_a_retired_code_is_refused_with_its_successor(project):
    project.one("gpuperf(work)").run("--gpuperf-fail-on=slower,race-blind").refused("retired", "'environment-changed'")
