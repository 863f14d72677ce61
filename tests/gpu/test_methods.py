"""The methods and their warnings, end to end. On a real card each run is a process of its own."""

import textwrap

import pytest

HEAD = "from tests.gpu.work import crash, dawdle, spin\n"


def run(project, backend, source, *args):
    project.tests(HEAD + textwrap.dedent(source))
    return project.run("--gpuperf-device=cuda", "--gpuperf-confirm=rerun", *args, fresh=backend == "real" and "cold")


def codes(row):
    return {note["code"] for note in row["notes"]} - {"unmonitored", "power-cap"}


def test_methods_agree_and_host_time_stays_out(project, backend):
    rows = (
        run(
            project,
            backend,
            """
        @pytest.mark.parametrize("method", ["events", "graph", "profiler"])
        def test_k(gpuperf, method):
            gpuperf.measure(lambda: (dawdle(500), spin(200), dawdle(500), spin(200)), method=method)
    """,
        )
        .counts(passed=3)
        .results.values()
    )
    times = [row["median_s"] for row in rows]
    assert 250e-6 < min(times) <= max(times) < 1.05 * min(times)
    assert all(row["host_s"] > 1e-3 and not codes(row) for row in rows)


def test_what_events_cannot_see_is_said(project, backend):
    outcome = run(
        project,
        backend,
        """
        def on_side(wait_for_main, main_waits):
            side = torch.cuda.Stream()
            def call():
                main = torch.cuda.current_stream()
                spin(50)
                if wait_for_main: side.wait_stream(main)
                with torch.cuda.stream(side): dawdle(500); spin(400)
                if main_waits: main.wait_stream(side)
            return call
        def test_item(gpuperf): gpuperf(lambda x: x.sum().item(), torch.ones(9, device="cuda"))
        def test_flood(gpuperf): gpuperf(lambda: [spin(0) for _ in range(5000)])
        def test_unjoined(gpuperf): gpuperf(on_side(True, False))
        def test_half_joined(gpuperf): gpuperf(on_side(False, True))
        def test_joined(gpuperf): gpuperf(on_side(True, True))
        def test_nothing(gpuperf): gpuperf(dawdle, 100)
        def test_tiny(gpuperf): gpuperf(spin, 1)
    """,
        "--gpuperf-update",
    ).counts(passed=7)
    assert {name: codes(row) - {"drift"} for name, row in outcome.results.items()} == {
        "test_item": {"synchronises"},
        "test_flood": {"synchronises"},
        "test_unjoined": {"stray-work"},
        "test_half_joined": {"stray-work"},
        "test_joined": set(),
        "test_nothing": {"no-device-work"},
        "test_tiny": {"near-floor"},
    }
    assert set(project.entries) == {"test_item", "test_flood", "test_joined", "test_tiny"}


def test_the_profiler_counts_overlap_once_and_sees_backward(project, backend):
    rows = (
        run(
            project,
            backend,
            """
        def test_one(gpuperf): gpuperf(spin, 2000)
        def test_overlap(gpuperf):
            side = torch.cuda.Stream()
            def call():
                spin(2000)
                with torch.cuda.stream(side): spin(2000)
            gpuperf(call)
        def test_backward(gpuperf):
            x = torch.randn(4096, 4096, device="cuda", requires_grad=True)
            y, grad = x.sin(), torch.ones_like(x)
            gpuperf(lambda: torch.autograd.grad(y, x, grad, retain_graph=True))
        def test_nothing(gpuperf): gpuperf(dawdle, 100)
    """,
            "--gpuperf-method=profiler",
        )
        .counts(passed=4)
        .results
    )
    assert rows["test_overlap"]["median_s"] == pytest.approx(rows["test_one"]["median_s"], rel=0.15)
    assert rows["test_backward"]["median_s"] > 30e-6
    assert codes(rows["test_nothing"]) == {"no-device-work"}


def test_garbage_that_is_collected_during_a_call_hides_none_of_its_peak(project, backend):
    source = """
        import gc
        def litter():
            cycle = [torch.empty(2**23, device="cuda", dtype=torch.uint8)]
            cycle.append(cycle)
        def work():
            if gc.isenabled():
                gc.collect(1)  # As when Python's count of new objects happens to run over here.
            torch.ones(2**23, device="cuda", dtype=torch.uint8)
        def test_k(gpuperf):
            gpuperf.measure(work, setup=litter, warmup_iters=1, max_iters=3)
            assert gc.isenabled()
    """
    assert run(project, backend, source).counts(passed=1).only["peak_bytes"] == 2**23


def test_peak_memory_is_one_calls_own(project, backend):
    rows = run(
        project,
        backend,
        """
        @pytest.mark.parametrize("method", ["wall", "events", "graph", "profiler"])
        def test_k(gpuperf, method):
            gpuperf.measure(lambda x: (x * 2) * 3, torch.ones(2**20, device="cuda"), method=method)
    """,
    ).results.values()
    assert [row["peak_bytes"] for row in rows] == [8 * 2**20] * 4


def test_clean_launch_time_and_work_that_escapes_a_graph(project, backend):
    outcome = run(
        project,
        backend,
        """
        @pytest.mark.parametrize("l2", ["cold", "clean"])
        def test_read(gpuperf, l2): gpuperf.measure(torch.ones(2**25, device="cuda").sum, l2=l2)
        def test_launch(gpuperf): gpuperf(lambda: (dawdle(300), spin(5)))
        def test_escape(gpuperf):
            taken_before = torch.cuda.current_stream()
            def call():
                spin(200)
                with torch.cuda.stream(taken_before): spin(100)
            gpuperf.measure(call, method="graph")
        def test_tiny_ops(gpuperf):
            x = torch.ones(64, 64, device="cuda")
            gpuperf.measure(lambda: [x.sin() for _ in range(50)], method="graph")
    """,
    )
    rows = outcome.counts(passed=4, failed=1).says("some work escapes the capture", "(launch-bound)").results
    assert rows["test_read[clean]"]["median_s"] < 0.95 * rows["test_read[cold]"]["median_s"]
    assert rows["test_read[clean]"]["peak_bytes"] == rows["test_read[cold]"]["peak_bytes"]
    assert 300e-6 < rows["test_launch"]["host_s"] < 340e-6


def test_compiling_stays_out_of_the_samples_under_tight_limits(project, backend):
    row = run(
        project,
        backend,
        """
        def test_k(gpuperf):
            if sim.active():
                delays = [3e6]
                kernel = lambda: (delays and sim.machine().pause(delays.pop() / 1e6), spin(100))
            else:
                from benchmarks.spin import triton_spin
                kernel = triton_spin(100e-6)
            gpuperf.measure(kernel, warmup_iters=1, max_iters=20)
    """,
    ).only
    assert (row["calls"]["warmup"], row["calls"]["timed"]) == (1, 20)
    assert max(row["samples_s"]) < 200e-6
