"""What the timers assume of torch.cuda. If the real card fails one of these, the simulation is wrong."""

import inspect
import warnings

import pytest
import torch

from pytest_gpuperf import clock
from pytest_gpuperf.devices import availability
from pytest_gpuperf.devices.blocker import Blocker
from pytest_gpuperf.devices.nvml import Monitor
from pytest_gpuperf.timing import traces
from tests.gpu.work import dawdle, spin
from tests.sim import api


@pytest.fixture(autouse=True)
def idle(backend):
    torch.ones(1, device="cuda").zero_()
    spin(1)
    torch.cuda.synchronize()


def timed(enqueue, hold_us=20_000):
    start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    stop.record()
    torch.cuda.synchronize()
    if hold_us:
        spin(hold_us)
    start.record()
    enqueue()
    stop.record()
    held = not start.query()
    torch.cuda.synchronize()
    return start.elapsed_time(stop), held


def test_elapsed_time_refuses_untimed_unrecorded_and_pending_events():
    plain, unrecorded, start, stop = (torch.cuda.Event(enable_timing=bool(n)) for n in range(4))
    plain.record()
    start.record()
    spin(50_000)
    stop.record()
    with pytest.raises(RuntimeError):
        start.elapsed_time(stop)
    torch.cuda.synchronize()
    for other in (plain, unrecorded):
        with pytest.raises((ValueError, RuntimeError)):
            start.elapsed_time(other)


def test_sleep_is_asynchronous_and_events_are_in_milliseconds():
    began = clock.now()
    milliseconds, held = timed(lambda: spin(100_000))
    assert held
    assert 0.5 < milliseconds / 1000 / (clock.now() - began) < 1


def test_events_on_an_idle_stream_count_host_time_and_a_blocker_hides_it():
    def slow_launch():
        dawdle(2000)
        spin(10)

    assert timed(slow_launch, hold_us=0)[0] > 1.5
    assert timed(slow_launch)[0] < 0.1


def test_an_empty_pair_of_events_reads_less_than_any_kernel():
    empty, kernel = (sorted(timed(enqueue, 1000)[0] for _ in range(21))[10] for enqueue in (lambda: 0, lambda: spin(0)))
    assert empty + 0.0005 < kernel < 0.008


def test_a_blocking_copy_outlasts_the_blocker_and_sync_debug_mode_catches_it():
    x = torch.ones(1, device="cuda")
    assert not timed(x.item)[1]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.cuda.set_sync_debug_mode("error")
        try:
            with pytest.raises(RuntimeError, match="synchronizing"):
                x.item()
        finally:
            torch.cuda.set_sync_debug_mode(0)


def test_a_full_queue_blocks_the_host():
    assert not timed(lambda: [spin(0) for _ in range(20_000)], hold_us=1_000_000)[1]


def test_events_see_one_stream_and_synchronize_waits_for_all():
    side, done = torch.cuda.Stream(), torch.cuda.Event()

    def elsewhere():
        with torch.cuda.stream(side):
            spin(60_000)
            done.record()

    assert timed(elsewhere)[0] < 0.1
    assert done.query()


def test_capture_runs_no_kernel_and_replay_runs_them_all():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin(capture_error_mode="thread_local")
        for _ in range(4):
            spin(1000)
        graph.capture_end()
    graph.replay()
    assert timed(graph.replay)[0] == pytest.approx(4 * timed(lambda: spin(1000))[0], rel=0.3)


def test_utilisation_falls_while_we_rest():
    pytest.importorskip("pynvml")
    monitor = Monitor(str(torch.cuda.get_device_properties(0).uuid))
    assert monitor.utilisation() is not None
    spin(1_200_000)
    torch.cuda.synchronize()
    assert monitor.utilisation() > availability.BUSY_PERCENT
    clock.sleep(availability.REST_S)
    assert monitor.utilisation() < availability.BUSY_PERCENT


def test_the_probe_of_launches_and_a_long_spin_on_a_free_card():
    (blocker := Blocker()).wake()
    assert 20e-6 < blocker.tiny_launches() < 100e-6
    assert not blocker.runs_long()


def test_nvml_finds_the_card_by_uuid():
    pytest.importorskip("pynvml")
    monitor = Monitor(str(torch.cuda.get_device_properties(0).uuid))
    assert monitor.throttle_reasons() is not None
    assert monitor.power_limit_w() > 10
    assert Monitor("00000000-0000-0000-0000-000000000000").handle is None


def test_a_trace_links_device_records_to_their_launches():
    trace = traces.Trace(cuda=True)
    for count in (1, 2, 3):
        spin(500)
        torch.cuda.synchronize()
        with trace.call():
            for _ in range(count):
                spin(100)
            torch.cuda.synchronize()
    trace.close()
    for records in (trace.records(), trace.detailed_records()):
        assert [(len(call.work), call.complete) for call in traces.calls(records)] == [(1, True), (2, True), (3, True)]
    assert {"grid", "block", "registers per thread"} <= set(traces.calls(records)[0].work[0].facts)


REAL = {name: getattr(torch.cuda, name) for name in dir(torch.cuda)}


def test_the_simulation_takes_no_argument_that_torch_does_not():
    def names(function):
        return [name for name in inspect.signature(function).parameters if name not in ("self", "cls", "_queue")]

    pairs = [(fake, REAL[name]) for name, fake in vars(api.Cuda).items() if name in REAL and not name.startswith("__")]
    for kind in api.CLASSES:
        methods = [name for name in vars(kind) if name[0] != "_" and callable(getattr(kind, name))]
        pairs += [(getattr(kind, name), getattr(REAL[kind.__name__], name)) for name in methods]
    assert len(pairs) > 25
    for fake, real in pairs:
        assert names(fake) == names(real)[: len(names(fake))], fake
