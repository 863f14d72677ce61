"""The simulated card reads what the H200 did."""

import functools

import pytest
import torch

from pytest_gpuperf import clock
from pytest_gpuperf.devices.cuda import CudaDevice
from pytest_gpuperf.settings import Timing
from pytest_gpuperf.timing.sampler import measure_once
from tests import sim
from tests.sim.model import Bias


@pytest.fixture
def device(gpu):
    (found := CudaDevice(torch.device("cuda", 0))).activate()
    found.wake()
    return found


def read_us(device, work, **timing):
    return measure_once(work, device, Timing(**timing)).reading.median_s * 1e6


def test_floors_and_offsets(gpu, device):
    assert (device.blocker.empty_s, device.blocker.floor_s) == pytest.approx((1.25e-6, 2.85e-6), rel=0.03)
    offsets = [
        read_us(device, functools.partial(gpu.kernel, 10), method=name) - 10 for name in ("events", "graph", "profiler")
    ]
    assert offsets == pytest.approx([2.9, 1.0, 0.7], abs=0.1)


def test_the_bias_of_a_process_adds_up_over_launches_and_the_probe_follows_it(gpu, device):
    chains, probes = [], []
    for seed in range(8):
        gpu.bias = Bias(seed)
        chains.append(read_us(device, lambda: [gpu.kernel(0.6) for _ in range(50)]))
        probes.append(device.blocker.tiny_launches() * 1e6)
    assert 108 < min(chains) < 112 < 116 < max(chains) < 120
    assert 32 < min(probes) < max(probes) < 39
    assert [chain > 114 for chain in chains] == [probe > (min(probes) + max(probes)) / 2 for probe in probes]


def test_dirty_lines(gpu, device):
    gemv = functools.partial(gpu.kernel, reads=[("weights", 117e6)])
    assert [read_us(device, gemv, l2=l2) for l2 in ("cold", "clean", "warm")] == pytest.approx(
        [40.6, 32.8, 32.6], rel=0.02
    )


def test_a_busy_neighbour(gpu, device):
    gpu.card.shared_until = float("inf")
    assert 1.02 < read_us(device, functools.partial(gpu.kernel, 1700)) / 1703 < 1.1
    assert 1.7 < read_us(device, functools.partial(gpu.kernel, 6000)) / 6003 < 2.1
    assert 5.7e-3 < device.blocker.time(lambda: torch.cuda._sleep(9_900_000)) < 8.7e-3


def test_launches_are_slower_after_a_trace(gpu, device):
    def launch_us():
        began = clock.now()
        gpu.kernel(host_us=11.3)
        return (clock.now() - began) * 1e6

    before = launch_us()
    read_us(device, gpu.kernel, method="profiler")
    assert (before, launch_us()) == pytest.approx((11.3, 15.0), rel=0.01)


@pytest.mark.parametrize("us", [2, 10, 100, 500, 990])
def test_a_kernel_under_a_millisecond_is_measured_in_40_ms_of_simulated_time(project, us):
    """The first measurement of a run also wakes the card."""
    project.tests(f"""
        @pytest.mark.parametrize("n", range(9))
        def test_k(gpuperf, n):
            began = sim.machine().now
            gpuperf(sim.machine().kernel, {us}, host_us=40)
            assert n == 0 or sim.machine().now - began <= 40e6
    """)
    with sim.installed(bias=Bias(us)):
        project.run().counts(passed=9)
