"""Comparisons on the device. Simulated tensors hold no values, so what needs those runs on a real card alone."""

import pytest

from tests.gpu.test_methods import codes, run


@pytest.mark.parametrize("method", ["events", "graph", "profiler"])
def test_speedups(project, backend, method):
    source = "def test_k(gpuperf): gpuperf.compare({'slow': lambda: spin(400), 'quick': lambda: spin(200)})"
    outcome = run(project, backend, source, f"--gpuperf-method={method}").counts(passed=1)
    assert outcome.results["test_k::quick"]["speedup"] == pytest.approx(2, rel=0.04)
    assert not any(map(codes, outcome.results.values()))


def test_backward_leaves_the_forward_pass_out(project, backend):
    source = """
        class Spun(torch.autograd.Function):
            forward = staticmethod(lambda ctx, x: (spin(2000), x.neg())[1])
            backward = staticmethod(lambda ctx, gradient: (spin(500), gradient.neg())[1])
        def test_k(gpuperf):
            with torch.autograd.set_multithreading_enabled(not sim.active()):
                gpuperf.measure(Spun.apply, torch.ones(8, device="cuda", requires_grad=True), backward=True)
    """
    forward, backward = run(project, backend, source).counts(passed=1).results.values()
    assert backward["median_s"] / forward["median_s"] == pytest.approx(0.25, rel=0.1) and not codes(backward)


def test_a_large_matmul_and_a_large_copy_are_near_the_peaks(project, backend):
    source = """
        def test_k(gpuperf):
            x = torch.randn(8192, 8192, device="cuda", dtype=torch.float16)
            gpuperf.measure(torch.mm, x, x, name="mm", flops="auto", nbytes=3 * x.nbytes)
            gpuperf.measure(torch.neg, x, name="neg", flops=x.numel(), nbytes=2 * x.nbytes)
    """
    rows = run(project, backend, source).counts(passed=1).results.values()
    assert [row["bound"] for row in rows] == ["arithmetic", "memory"]
    assert all(0.6 < row["peak_share"] < 1.25 and "beyond-peak" not in codes(row) for row in rows)


def test_values_on_a_card(project, backend):
    if backend != "real":
        pytest.skip("needs values")
    source = """
        import itertools
        def test_cuda_graph(gpuperf):
            x = torch.ones(4096, device="cuda")
            assert gpuperf(torch.compile(lambda x: x.sin() * 0 + 2, mode="reduce-overhead"), x).eq(2).all()
        def test_cuda_graph_with_gradients(gpuperf):
            x = torch.ones(4096, device="cuda", requires_grad=True)
            found = gpuperf.measure(torch.compile(lambda x: x.cos() * 0 + 2, mode="reduce-overhead"), x)
            assert found.result.eq(2).all() and found.median_s < 30e-6
        def test_compiled_backward(gpuperf):
            x, eager = torch.randn(512, 512, device="cuda", requires_grad=True), lambda x: x.sin().softmax(-1)
            gpuperf.compare({"compiled": torch.compile(eager), "eager": eager}, x, reference="eager", backward=True)
        def test_dropout(gpuperf):
            gpuperf(torch.nn.functional.dropout, torch.ones(2**24, device="cuda"))
        def test_nan(gpuperf):
            calls = itertools.count()
            gpuperf(lambda x: x * (float("nan") if next(calls) else 1), torch.ones(2**24, device="cuda"))
    """
    rows = run(project, backend, source).counts(passed=5).results
    noted = {name: found for name, row in rows.items() if (found := codes(row) - {"near-floor", "synchronises"})}
    assert noted == {"test_nan": {"non-finite"}}
