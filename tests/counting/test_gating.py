"""`pytest --gpuperf-count`: verdicts, and the lines that they name."""

import pytest

from tests.counting.conftest import places

BASE = "y = x.relu()\nreturn y.sum()"
HELPER = "def g(x):\n    return x @ x\n"
COMPILED = "f = torch.compile(f, backend='eager')\n"

# fmt: off
SLOWER = {
    "a copy": (BASE, "y = x.relu()\ny = y.t().contiguous()\nreturn y.sum()", "", "k.py:5", "+1 operator, +524 kB moved; runs clone"),
    "a cast": ("y = x @ x\nreturn y @ y", "x = x.double()\ny = x @ x\nreturn y @ y", "", "k.py:4", "in 2 later lines"),
    "a lost fusion": ("q = x[None, None]\nreturn F.scaled_dot_product_attention(q, q, q)", "q = x[None, None]\nreturn (q @ q.mT / 16).clone().softmax(-1).clone() @ q", "", "k.py:5", "scaled_dot_product_attention is gone"),
    "a loop around a helper": ("y = g(x)\nreturn y", "for _ in range(2):\n    y = g(x)\nreturn y", HELPER, "k.py:5", "+1 operator"),
    "a Python loop": (BASE, "y = x.relu()\n[(lambda: n)() for n in range(500)]\nreturn y.sum()", "", "k.py:5", "+501 Python calls"),
    "a wait": ("y = x @ x\nreturn y", "y = x @ x\nfloat(y[0, 0])\nreturn y", "", "k.py:5", "a new wait for the host"),
    "more memory": ("for _ in range(9):\n    x.neg()", "kept = []\nfor _ in range(9):\n    kept.append(x.neg())", "", "k.py:6", "+2.00 MiB at the peak"),
    "every third call": (BASE, "f.n = getattr(f, 'n', 0) + 1\nif f.n % 3 == 0:\n    x @ x\ny = x.relu()\nreturn y.sum()", "", "k.py:6", "runs mm"),
    "a checkpoint": ("y = g(x.requires_grad_())\ny.sum().backward()", "y = torch.utils.checkpoint.checkpoint(g, x.requires_grad_(), use_reentrant=False)\ny.sum().backward()", "import torch.utils.checkpoint\ndef g(x):\n    return (x @ x).sin() @ x", "k.py:4", "Python calls"),
    "a wait on every third call": (BASE, "f.n = getattr(f, 'n', 0) + 1\nif f.n % 3 == 1:\n    float(x[0, 0])\ny = x.relu()\nreturn y.sum()", "", "k.py:6", "a new wait"),
    "a copy beside renamed lines": (BASE, "z = x.relu()\nw = z.clone()\nreturn w.sum()", "", "k.py:5", "runs clone"),
}
# fmt: on


@pytest.mark.parametrize("name", SLOWER)
def test_a_regression_fails_with_its_line_first(kernel, name):
    old, new, rest, place, words = SLOWER[name]
    outcome = kernel.change(old, new, rest).counts(failed=1).says(place, words)
    assert (outcome.only["verdict"], places(outcome)[0]) == ("slower", place)
    assert outcome.only["median_s"] is outcome.only["old_s"] is outcome.only["new_s"] is None


def test_only_what_no_longer_runs_is_gone(kernel):
    outcome = kernel.change("y = x.sin()\nreturn y.sin()", "y = x.exp().exp().exp()\nreturn y.sin()")
    assert places(outcome) == ["k.py:4"] and "gone" not in outcome.only["lines"][0]["added"]


@pytest.mark.parametrize(
    ("new", "rest", "reason", "place", "words"),
    [
        ("h = x.sin()\nif h.isnan().any(): raise ValueError\nreturn h.cos()", "", "graphs", "k.py:5", "graph break"),
        ("return g(x.sin())", "@torch.compiler.disable\ndef g(x): return x.cos()\n", "eager", "k.py:5", "runs eagerly"),
    ],
)
def test_compiled_code_that_breaks_or_falls_back_always_fails(kernel, dynamo, new, rest, reason, place, words):
    kernel.record("h = x.sin()\nreturn h.cos()", COMPILED)
    outcome = kernel.write(new, rest + COMPILED).count("--gpuperf-work-tolerance=900%").counts(failed=1).says(words)
    assert reason in {each["reason"] for each in outcome.only["findings"]} and places(outcome)[0] == place


def test_recompiles_fail_whichever_test_compiled_them(project, dynamo):
    source = """
        step = torch.compile(lambda x: x.sin(), backend="eager", dynamic={})
        @pytest.mark.parametrize("again", [0, 1])
        def test_k(gpuperf, again): gpuperf(lambda xs: [step(x) for x in xs], [torch.rand(n) for n in (5, 6, 7)])
    """
    project.tests(source.format(True)).count("--gpuperf-update")
    project.count("-k", "1").counts(passed=1, deselected=1)
    project.tests(source.format(False)).count().counts(failed=2).says("compiled graphs 1 -> 3")


def test_beginning_to_compile_passes_and_ceasing_to_fails(kernel, dynamo):
    kernel.record("return x @ x")
    kernel.write("return x @ x", COMPILED).count("--gpuperf-update", "--gpuperf-work-tolerance=1%")
    kernel.write("return x @ x").count().counts(failed=1).says("no compiled graph runs any more")


def test_one_of_two_functions_that_is_no_longer_compiled_fails(kernel, dynamo):
    both = "g, h = torch.compile(lambda x: x.sin(), backend='eager'), {}"
    kernel.record("return h(g(x))", both.format("torch.compile(lambda x: x.cos(), backend='eager')"))
    assert kernel.write("return h(g(x))", both.format("torch.cos")).count().only["reason"] == "eager"


def test_harmless_edits_pass_and_leave_the_file_alone(kernel, monkeypatch):
    kernel.record(BASE)
    before = kernel.project.counts_file.read_bytes()
    project = kernel.write("# Moved.\n\nrectified = x.relu()\nreturn rectified.sum()")
    monkeypatch.setenv("GPUPERF_DEVICE_KEY", "another-machine")
    row = project.count("--gpuperf-strict", "--gpuperf-method=events").counts(passed=1).only
    assert (row["verdict"], row["ratio"], row["peak_bytes"]) == ("unchanged", 1, 256 * 256 * 4 + 4)
    project.count("--gpuperf-update").says("1 kept")
    assert (project.counts_file.name, project.counts_file.read_bytes()) == ("cpu.json", before)


def test_less_work_is_faster_unless_it_has_moved_out_of_sight(kernel):
    assert kernel.change("return x @ x", "return x + x").only["verdict"] == "faster"
    outcome = kernel.write("return numpy.dot(A, A)", "import numpy\nA = numpy.ones((9, 9))").count()
    assert (outcome.only["verdict"], outcome.only["reason"]) == ("inconclusive", "unseen")
    outcome.says("not counted: numpy", "it ran no torch operator")


def test_the_tolerance_is_a_setting(kernel):
    assert kernel.change("return x @ x", "return (x @ x).exp()", "", "--gpuperf-work-tolerance=50%").code == 0
    assert kernel.project.count().code == 1


def test_work_that_follows_chance_is_said_to_and_holds_steady(kernel):
    body = "for _ in range(random.randrange(1, 9)):\n    x @ x"
    assert "work-varies" in kernel.record(body).notes
    assert {kernel.project.count().only["ratio"] for _ in range(3)} == {1}


def test_counting_leaves_random_streams_and_reports_alone_and_its_calls_are_told(project):
    project.tests("""
        import random, numpy
        def draws(own): return torch.rand(1, generator=own).item(), torch.rand(1).item(), random.random(), numpy.random.rand()
        def after(run):
            torch.manual_seed(1), random.seed(1), numpy.random.seed(1)
            own = torch.Generator().manual_seed(2)
            return run(draws, own), draws(own)
        def test_k(gpuperf):
            assert after(gpuperf) == after(lambda call, own: call(own))
        def test_calls(gpuperf):
            calls = []
            found = gpuperf.measure(calls.append, 1)
            assert (found.measured, found.median_s, found.calls.timed) == (False, None, 0)
            assert found.calls.warmup + found.calls.other == len(calls) > 2
    """).count("--gpuperf-report-dir=out").counts(passed=2)
    assert not (project.path / "out").exists()


def test_a_call_that_cannot_be_repeated_is_not_judged(project):
    outcome = project.one("gpuperf([1].pop)").count("--gpuperf-update").counts(passed=1).says("raised IndexError")
    assert outcome.only["reason"] == "unreliable" and not list(project.path.glob("baselines/**/*.json"))
    project.count("--gpuperf-strict").counts(failed=1)


def test_strict_fails_what_is_new_changed_or_gone(project):
    project.one("gpuperf(torch.neg, torch.ones(4))").count("--gpuperf-strict").counts(failed=1).says("--gpuperf-update")
    project.count("--gpuperf-update")
    assert project.one("gpuperf(torch.neg, torch.ones(5))").count().only["verdict"] == "incomparable"
    project.tests("def test_other(gpuperf): gpuperf(abs, 1)").count("--gpuperf-strict").says("left the suite")


@pytest.mark.long
def test_the_benchmark_fixture_backward_and_compare_are_counted_under_xdist(project):
    source = """
        x = torch.ones(64, 64, requires_grad=True)
        def f(x):
            return x{}.sum()
        def test_plain(benchmark): benchmark(f, x)
        def test_pedantic(benchmark): assert benchmark.pedantic(f, setup=lambda: ((x,), {{}}), rounds=2) > 0
        def test_backward(gpuperf): gpuperf.measure(f, x, backward=True)
        def test_sweep(gpuperf): gpuperf.compare({{"a": f, "b": torch.sum}}, x)
    """
    project.tests(source.format("")).count("--gpuperf-update").says("6 added")
    outcome = project.tests(source.format(".tanh()")).count("-p", "xdist", "-n2", fresh="cold").counts(failed=4)
    assert [name for name, verdict in outcome.verdicts.items() if verdict != "slower"] == ["test_sweep::b"]
    (line,) = outcome.results["test_backward::backward"]["lines"]
    assert (line["line"], "tanh_backward" in line["added"]) == (7, True)


def test_many_lines_and_operators_keep_the_file_small_and_are_still_told_apart(kernel):
    lines = [f"x = x + {n}" for n in range(200)]
    kernel.record("\n".join(lines))
    assert kernel.project.counts_file.stat().st_size < 20_000
    lines[150] = "x = x @ x"
    assert places(kernel.write("\n".join(lines)).count()) == ["k.py:154"]


def test_lines_reach_markdown_and_github(kernel, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    outcome = kernel.change(BASE, "y = x.relu() * 2\nreturn y.sum()", "", "--gpuperf-markdown=out.md")
    outcome.says("\n::error file=k.py,line=4,title=gpuperf%3A test_k is slower::+1 operator", "limit 5%25")
    assert "k.py:4  y = x.relu() \\* 2" in (kernel.project.path / "out.md").read_text()


def test_a_test_that_asks_whether_it_was_timed_is_told(project):
    project.tests("""
        def test_k(benchmark):
            benchmark(int)
            assert benchmark.disabled or benchmark.stats["mean"] > 0
    """).count().counts(passed=1)
