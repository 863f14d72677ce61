"""The events timer, on the simulated device."""

import pytest

from tests.sim.model import L2_RATE, MEMORY_RATE, WRITE_BACK_RATE

pytestmark = pytest.mark.usefixtures("gpu")
FLOOR_US = 2.8


def microseconds(outcome):
    return outcome.only["median_s"] * 1e6


@pytest.mark.parametrize("us", [2, 10, 1000, 10_000])
def test_the_reading_is_the_kernels_time_plus_a_fixed_floor(project, us):
    outcome = project.one(f"gpuperf(sim.machine().kernel, {us})").run()
    assert (outcome.only["method"], outcome.only["l2"], outcome.only["threads"]) == ("events", "cold", None)
    assert microseconds(outcome) == pytest.approx(us + FLOOR_US, rel=0.003, abs=0.1)
    assert outcome.run["device"]["key"] == "cuda-simulated-gpu"


@pytest.mark.parametrize("warmup", [None, 0])
@pytest.mark.parametrize("host_us", [50, 500, 5000])
def test_host_time_stays_out_and_is_reported_apart(project, host_us, warmup):
    outcome = project.one(f"gpuperf(sim.machine().kernel, 10, host_us={host_us})", f"warmup_iters={warmup}").run()
    assert max(outcome.only["samples_s"]) * 1e6 == pytest.approx(10 + FLOOR_US, rel=0.02)
    assert outcome.only["host_s"] * 1e6 == pytest.approx(host_us, rel=0.01)


def test_samples_that_outlast_the_blocker_are_discarded_and_counted(project, gpu):
    project.one(
        "gpuperf(lambda: sim.machine().kernel(10, host_us=20_000 if work(0) % 25 == 0 else 5))", "warmup_iters=5"
    )
    outcome = project.run()
    assert max(outcome.only["samples_s"]) < 14e-6
    assert outcome.only["calls"]["other"] > 0
    assert sum(outcome.only["calls"].values()) == [name for name, _ in gpu.log].count("kernel")


@pytest.mark.parametrize("method", ["events", "wall"])
def test_cold_reads_from_memory_even_when_setup_has_just_written(project, method):
    project.tests("""
        def read(): sim.machine().kernel(reads=[("x", 30e6)])
        @pytest.mark.parametrize("l2", ["cold", "warm"])
        def test_k(gpuperf, l2): gpuperf.measure(read, setup=read, l2=l2)
    """)
    cold, warm = (row["median_s"] for row in project.run(f"--gpuperf-method={method}").results.values())
    assert cold - warm == pytest.approx(30e6 / MEMORY_RATE + 30e6 / WRITE_BACK_RATE - 30e6 / L2_RATE, rel=0.03)


def test_wall_waits_for_the_device(project):
    assert 1000 < microseconds(project.one("gpuperf(sim.machine().kernel, 1000)", "method='wall'").run()) < 1020


def test_the_warmup_duration_counts_device_time(project):
    assert project.one("gpuperf(sim.machine().kernel, 1000)", "warmup_ms=9.5").run().only["calls"]["warmup"] == 11


def test_clocks_are_up_before_sampling_even_after_a_long_compile(project):
    project.tests("""
        def test_k(gpuperf):
            compiled = []
            def kernel():
                if not compiled:
                    compiled.append(sim.machine().pause(5))
                sim.machine().kernel(1000)
            gpuperf.measure(kernel, warmup_iters=1)
    """)
    assert max(project.run().only["samples_s"]) == pytest.approx(1e-3, rel=0.01)


def test_the_callers_stream_is_the_one_timed(project):
    project.one("with torch.cuda.stream(torch.cuda.Stream()): gpuperf(sim.machine().kernel, 100)")
    assert microseconds(project.run()) == pytest.approx(100 + FLOOR_US, rel=0.01)


def test_five_percent_more_work_fails_at_a_two_percent_tolerance(project):
    project.one("gpuperf(sim.machine().kernel, 400)", "tolerance='2%'").record()
    assert project.run().only["reason"] == "stored"
    project.one("gpuperf(sim.machine().kernel, 420)", "tolerance='2%'").run().counts(failed=1)
