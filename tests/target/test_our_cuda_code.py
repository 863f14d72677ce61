"""The timers and all around them, on torch's real CUDA code. No number that they read here means anything."""

import pytest

from tests.project import CHECKOUT

IN_PROCESS = ("-p", "tests.target.in_process")
TESTS = """
X = torch.ones(1024, 1024, device="cuda")
@pytest.mark.parametrize("l2", ["cold", "clean", "warm"])
@pytest.mark.parametrize("method", ["events", "graph", "wall"])
def test_timer(gpuperf, method, l2): gpuperf.measure(torch.mm, X, X, method=method, l2=l2, flops="auto", nbytes=1)
def test_contest(gpuperf): gpuperf.compare({"a": torch.sin, "b": torch.sin}, X.clone().requires_grad_(), reference="a", backward=True)
def test_lookup(gpuperf, gpuperf_tbe):
    gpuperf_tbe.watch(bag := nn.EmbeddingBag(100, 8, device="cuda"))
    gpuperf(bag, torch.zeros(4, 2, dtype=torch.long, device="cuda"))
def test_failed_capture(gpuperf):
    def call():
        F.dropout(X)
        if torch.cuda.is_current_stream_capturing(): torch.cuda.synchronize()
    gpuperf.measure(call, method="graph")
def test_after_the_failed_capture(gpuperf): gpuperf(F.dropout, X)
"""


@pytest.fixture(scope="module")
def run(suite):
    limits = ("--gpuperf-confirm=off", "--gpuperf-max-iters=5", "--gpuperf-report-dir=reports")
    return suite.write("test_k.py", TESTS).run(*IN_PROCESS, "--gpuperf-update", *limits, target=None)


def test_every_timer_runs_and_reads_the_allocators_peak(run):
    peaks = [each["peak_bytes"] for name, each in run.results.items() if name.startswith("test_timer")]
    assert peaks == [4 * 2**20] * 9, run.text


def test_checks_backward_passes_and_reports_run(run, suite):
    assert "test_contest::b.backward" in run.results
    assert list(suite.path.glob("reports/**/tbe-*test_lookup*.json"))


def test_a_failed_capture_leaves_the_generator_and_the_allocator_usable(run):
    run.counts(passed=12, failed=1).says("the graph capture failed: CUDA error: operation not permitted")
    assert run.tests["test_after_the_failed_capture"] == "PASSED"


def test_what_we_assume_of_torch(own_suite):
    own_suite.run(*IN_PROCESS, CHECKOUT / "tests/gpu/test_without_a_clock.py", target=None).counts(passed=8)
