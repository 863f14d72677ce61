import sys
from types import SimpleNamespace

import pytest
import torch

from pytest_gpuperf.checks import ceilings
from pytest_gpuperf.devices.choice import open_device

pytestmark = pytest.mark.usefixtures("scripted")
FEW = ("--gpuperf-max-iters=20", "--gpuperf-warmup-iters=2")
SETUP = "import itertools, numpy, random, types; x, g, n = torch.rand(64) + 1, torch.Generator(), itertools.count(); "
NOTED = {
    "gpuperf(lambda x: work() and x / (next(n) < 1), x)": "non-finite",
    "gpuperf(lambda x: work() and x.mul_(1e10), x)": "non-finite",
    "a = numpy.ones(4); gpuperf(lambda a: work() and a * (numpy.nan if next(n) else 1), a)": "non-finite",
    "gpuperf(lambda x: work() and x * next(n), x)": "result-changed",
    "gpuperf(lambda: work() and x * next(n))": "result-changed",
    "gpuperf.measure(work, nbytes=1e15)": "beyond-peak",
    "gpuperf.measure(lambda x: work() and x + 1, x, flops='auto')": "flops-unknown",
    "gpuperf(lambda x: work() and torch.nn.functional.dropout(x), x)": None,
    "gpuperf(lambda x: work() and x + torch.rand(64, generator=g), x)": None,
    "gpuperf(lambda x: work() and x * random.random(), x)": None,
    "gpuperf(lambda x: work() and x * numpy.random.rand(), x)": None,
    "gpuperf(lambda x: work() and x.add_(1), x)": None,
    "gpuperf(lambda x: work() and x * (1 + 1e-6 * next(n)), x)": None,
    "gpuperf(lambda x: work() and (x * 0).log(), x)": None,
    "xs = itertools.cycle(torch.rand(7, 64)); gpuperf(lambda: work() and next(xs) * 2)": None,
    "xs = list(torch.rand(50, 64)); gpuperf(lambda: work() and xs[next(n)] * 2)": None,
    "gpuperf.measure(lambda x: work() and x * 2, x, setup=x.normal_)": None,
    "gpuperf(lambda t, i: work() and t.index_add_(0, i, x[None]), torch.zeros(9999, 64), torch.tensor([5]))": None,
    "gpuperf(lambda t: work() and t[5].add_(1) + 0, torch.zeros(9999, 64))": None,
    "gpuperf(lambda x: work() and (x.sum().backward(), x.grad)[1], x.requires_grad_())": None,
    "own = types.SimpleNamespace(w=x + 1); gpuperf(lambda x: work() and x * own.w.add_(1), x)": None,
    "f = lambda ms: work(ms) and x.to(torch.float8_e5m2); gpuperf.measure(lambda: f(1), versus=lambda: f(2), rtol=0.1)": None,
    "gpuperf.measure(lambda x: work() and x * 2, x, versus=lambda x: work(2) and x + x)": None,
}


@pytest.mark.parametrize("flags", [FEW, ("--gpuperf-max-ms=20", "--gpuperf-warmup-iters=2")], ids=["counted", "free"])
def test_what_the_timed_calls_computed_is_noted_and_fails_only_on_request(project, flags):
    project.tests("".join(f"def test_{at}(gpuperf):\n    {SETUP}{call}\n" for at, call in enumerate(NOTED)))
    outcome = project.run(*flags, "--gpuperf-fail-on=beyond-peak").counts(passed=len(NOTED) - 1, failed=1)
    found = {
        call: [note["code"] for note in result["notes"]]
        for call, result in zip(NOTED, outcome.results.values(), strict=True)
    }
    assert found == {call: [code] if code else [] for call, code in NOTED.items()}


def test_the_first_result_is_returned_whatever_later_calls_do(project):
    project.tests("""
        import numpy
        def test_in_place(gpuperf):
            x = torch.ones(8)
            assert gpuperf(lambda x: work() and x.add_(1), x) is x and x.tolist() == [2] * 8
        def test_out(gpuperf):
            out, first = torch.zeros(8), time.calls + 1
            found = gpuperf(lambda: {"y": [torch.add(torch.zeros(8), work(), out=out)]})
            assert found["y"][0].tolist() == [first] * 8
        def test_unseen_by_autograd(gpuperf):
            x = numpy.ones(8)
            assert gpuperf(lambda x: work() and numpy.add(x, 1, out=x), x).tolist() == [2] * 8
        def test_autograd_and_identity(gpuperf):
            x, made = torch.ones(8, requires_grad=True), []
            out = gpuperf(lambda x: work() and (made.append(x.exp()) or made[-1]), x)
            out.sum().backward()
            assert out is made[0] and torch.equal(x.grad, out)
        def test_taken_back_as_by_a_cuda_graph(gpuperf):
            made = []
            def replay():
                if made:
                    made[-1].resize_(0).untyped_storage().resize_(0)
                made.append(torch.full((8,), float(len(made))))
                return work() and made[-1]
            assert gpuperf(replay).tolist() == [0] * 8
    """).run(*FEW).counts(passed=5)


def test_outputs_that_keep_a_cuda_graph_from_being_replayed_are_let_go(project, monkeypatch):
    manager = SimpleNamespace(tree_manager=SimpleNamespace(running_forwards_with_pending_backwards=True))
    trees = SimpleNamespace(local=SimpleNamespace(tree_manager_containers={0: manager}))
    monkeypatch.setitem(sys.modules, "torch._inductor.cudagraph_trees", trees)
    project.tests("""
        import weakref
        @pytest.mark.parametrize("fixture", ["gpuperf", "benchmark"])
        def test_k(request, fixture):
            made = []
            def forward(x):
                assert work() and not any(each() is not None for each in made)
                made.append(weakref.ref(out := x * 2))
                return out
            assert request.getfixturevalue(fixture)(forward, torch.ones(2, requires_grad=True)).tolist() == [2, 2]
    """).run(*FEW).counts(passed=2)


def test_the_checks_survive_what_they_cannot_look_into(project):
    outcome = project.tests("""
        import weakref
        def test_freed_as_by_fsdp(gpuperf):
            layer = torch.nn.Linear(512, 512)
            gpuperf(lambda layer: work() and layer.weight.untyped_storage().resize_(0) is None, layer)
        def test_a_dead_proxy(gpuperf):
            held = type("Held", (), {})()
            held.gone = weakref.proxy(type("Gone", (), {})())
            gpuperf.measure(lambda held: work() and 1, held, reference=lambda held: 1)
        def test_a_higher_order_operator(gpuperf):
            def refusing(x):
                if torch._C._len_torch_dispatch_stack():
                    raise NotImplementedError
                return work() and x @ x
            gpuperf.measure(refusing, torch.ones(2, 2), flops="auto", versus=lambda x: work(2) and x.mm(x))
    """).run("--gpuperf-max-ms=20", "--gpuperf-warmup-iters=2")
    notes = outcome.counts(passed=3).results["test_a_higher_order_operator"]["notes"]
    assert {note["code"] for note in notes} == {"flops-unknown"}


@pytest.mark.parametrize(
    ("last", "notes"), [("1.001", set()), ("2", {"result-changed"}), ("torch.inf", {"non-finite"})]
)
def test_a_large_output_is_looked_at_to_its_last_element(project, scripted, last, notes):
    project.tests(f"""
        def kernel():
            out = torch.ones(2048, 2050).T
            out[-1, -1] = 1 if work() == 1 else {last}
            return out
        def test_k(gpuperf): gpuperf.measure(kernel, warmup_iters=1, max_iters=2)
    """)
    assert project.run().notes == notes


def test_an_eager_fallback_is_named_and_not_recorded(project, dynamo):
    outcome = project.tests("""
        @torch.compile(backend="eager", dynamic=False)
        def kernel(x):
            return x + 1
        @pytest.mark.parametrize("n", [2, 3, 4, 5])
        def test_k(gpuperf, n):
            with torch._dynamo.config.patch(cache_size_limit=2):
                gpuperf(lambda x: work() and kernel(x), torch.ones(n))
        def test_compiled_earlier(gpuperf):
            gpuperf(lambda x: work() and kernel(x), torch.ones(2))
        def test_backward(gpuperf):
            with torch._dynamo.config.patch(cache_size_limit=2):
                gpuperf.measure(kernel, torch.ones(6, requires_grad=True), backward=True, warmup_iters=1)
        def test_counted(gpuperf):
            assert gpuperf.measure(work).calls.other == 8  # Those that count its work, and none to look for a fallback.
        def test_plain(gpuperf):
            '''It has a compiled version, and passes through torch.compile's own code, as a custom operator does.'''
            apart = torch.compiler.disable(torch.neg)
            def plain(x): return apart(x + 1)
            torch.compile(plain, backend="eager")(torch.ones(2))
            gpuperf(lambda x: work() and plain(x), torch.ones(2))
    """).record(*FEW)
    outcome.counts(passed=8).says("kernel ran eagerly", "torch.compiler.reset()")
    assert sorted(project.entries) == ["test_compiled_earlier", "test_counted", "test_k[2]", "test_k[3]", "test_plain"]
    assert outcome.results["test_k[2]"]["compile_s"] > 0 and not outcome.results["test_compiled_earlier"].get(
        "compile_s"
    )


def test_a_compile_among_the_samples_is_noted(project, dynamo):
    project.one(
        "f = torch.compile(lambda x: x + 1, backend='eager', dynamic=False); gpuperf(lambda: f(torch.ones(2 + (work() > 9))).sum() > 0)"
    )
    assert project.run(*FEW).notes == {"recompiled"}


def test_a_new_graph_break_is_named_as_the_cause(project, dynamo):
    source = """
        @torch.compile(backend="eager")
        def kernel(x):
            BREAK
            return x + 1
        def test_k(gpuperf):
            gpuperf(lambda x: work(MS) and kernel(x), torch.ones(2))
    """
    project.tests(source.replace("BREAK", "pass").replace("MS", "1")).record(*FEW)
    torch.compiler.reset()
    project.tests(source.replace("BREAK", "x = x * 2; torch._dynamo.graph_break()").replace("MS", "2"))
    assert "new graph break" in project.run(*FEW).counts(failed=1).only["cause"]


def test_rates_against_the_simulated_cards_limits(project, gpu):
    outcome = project.tests("""
        def test_k(gpuperf):
            a, x = (torch.empty(n, 4096, device="cuda", dtype=torch.float16) for n in (2048, 65536))
            gpuperf.measure(torch.matmul, a, a.T, name="matmul", flops="auto", nbytes=2 * a.nbytes)
            gpuperf.measure(torch.neg, x, name="neg", nbytes=2 * x.nbytes, flops=x.numel())
            gpuperf.measure(torch.neg, x, name="impossible", nbytes=20 * x.nbytes)
            gpuperf.measure(torch.neg, x[:1024], name="cached", nbytes=x.nbytes // 8, l2="warm")
    """).run()
    matmul, neg, impossible, cached = outcome.says("(arithmetic-bound)", "(memory-bound)").results.values()
    assert matmul["tflops"] * 1e12 * matmul["median_s"] == pytest.approx(2 * 2048 * 4096 * 2048, rel=1e-3)
    assert 0.8 < matmul["peak_share"] <= 1 and neg["peak_share"] == pytest.approx(neg["gbps"] / 4814, rel=0.01)
    beyond = [
        any(note["code"] == "beyond-peak" for note in each["notes"]) for each in (matmul, neg, impossible, cached)
    ]
    assert beyond == [False, False, True, False] and cached["peak_share"] > 1


@pytest.mark.parametrize(
    ("dtypes", "times_fp16", "share"),
    [
        ("float4_e2m1fn_x2 float4_e2m1fn_x2", 3.6, 0.9),
        ("uint8 uint8", 3.6, 0.9),
        ("int8 int8 float32", 1, 0.5),
        ("int8 float16", 0.5, 0.5),
        ("float8_e5m2 float8_e5m2", 3.6, None),
        ("float16 float16", 1.8, None),
    ],
)
def test_narrow_types_are_held_to_their_own_peak(gpu, dtypes, times_fp16, share):
    device = open_device(torch.device("cuda"))
    given = [torch.empty(8, 8 + at, dtype=getattr(torch, name)) for at, name in enumerate(dtypes.split())]
    flops = times_fp16 * device.peak_flops(torch.float16)
    found = ceilings.share(device, 1, "cold", None, flops, ceilings.arithmetic_of(given, device))
    assert [each.code for each in found.notes] == ([] if share else ["beyond-peak"])
    assert share in (None, found.share)


def test_versus_keeps_no_output_that_would_stop_a_cuda_graph(project):
    project.tests("""
        import weakref
        def test_k(gpuperf):
            made, held = [], []
            def theirs(x):
                held.append(any(each() is not None for each in made))
                made.append(weakref.ref(out := x * 2))
                return work(2) and out
            gpuperf.measure(lambda x: work() and x + x, torch.ones(2), versus=theirs)
            assert len(held) > 10 and not any(held)
    """).run().counts(passed=1)


def test_a_result_that_changes_costs_no_call_beyond_max_iters(project, scripted):
    project.one("gpuperf.measure(lambda x: x * work(), torch.ones(4), warmup_iters=2, max_iters=5)")
    assert project.run().notes == {"result-changed"} and scripted.calls == 7 + 2  # Two count its work.
