"""What a broken kernel does to the tests after it."""

from tests.gpu.test_methods import run

HEALTHY = """
        def test_after(gpuperf): gpuperf(torch.randn, 2**22, device="cuda")
"""


def test_a_graph_that_cannot_be_captured_is_refused_and_harms_nothing(project, backend):
    outcome = run(
        project,
        backend,
        """
        def test_item(gpuperf): gpuperf.measure(torch.ones(1, device="cuda").item, method="graph")
        def test_empty(gpuperf): gpuperf.measure(dawdle, 10, method="graph")
        def test_setup(gpuperf): gpuperf.measure(spin, 10, setup=int, method="graph")
    """
        + HEALTHY,
        "--gpuperf-update",
    )
    outcome.counts(failed=3, passed=1).says("waits for the device", "launched no work", "setup cannot run")
    assert set(project.entries) == {"test_after"}


def test_after_a_failed_capture_later_tests_either_work_or_are_not_run(project, backend):
    outcome = run(
        project,
        backend,
        """
        def test_capture(gpuperf):
            done = torch.cuda.Event()
            done.record()
            # Neither the blocker nor sync-debug mode objects to this, but a capture does.
            gpuperf.measure(lambda: (spin(50), done.synchronize()), method="graph")
    """
        + HEALTHY,
        "--gpuperf-update",
    ).says("the graph capture failed")
    if "left the device unusable" in outcome.text:
        outcome.counts(failed=1).says("test_k.py::test_capture left")
    else:
        outcome.counts(failed=1, passed=1)
    assert "test_capture" not in outcome.results


def test_out_of_memory_fails_one_test_and_frees_what_it_held(project, backend):
    run(
        project,
        backend,
        """
        def most(): return torch.empty(int(0.6 * torch.cuda.get_device_properties(0).total_memory), dtype=torch.uint8, device="cuda")
        def test_greedy(gpuperf):
            held = most()
            gpuperf(most)
        @pytest.fixture
        def large(): return most()
        def test_large(gpuperf, large): gpuperf(spin, 100)
    """,
        "--gpuperf-update",
    ).counts(failed=1, passed=1).says("out of memory")
    assert set(project.entries) == {"test_large"}


def test_a_late_sticky_error_is_blamed_on_its_own_test(project, backend):
    outcome = run(
        project,
        backend,
        """
        def test_before(gpuperf): gpuperf(spin, 100)
        def test_culprit(gpuperf):
            gpuperf(spin, 100)
            crash()
    """
        + HEALTHY,
        "--gpuperf-update",
    )
    outcome.counts(passed=1, failed=1).says("test_k.py::test_culprit left the device unusable")
    assert set(project.entries) == {"test_before"}
    assert outcome.run["unmeasured"][-1] == {"id": "test_k.py::test_after", "why": "not run"}
