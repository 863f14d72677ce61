"""What we assume of torch's real CUDA code. `make test-target` runs it on the stand-in, and `make gpu-check` on a card."""

from pathlib import Path

import pytest
import torch

from pytest_gpuperf.counting.counter import Counter
from pytest_gpuperf.counting.sources import Sources

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA; run `make test-target`")


def count(call):
    for _ in range(3):
        call()
    return Counter(Sources(Path(__file__).parent, Path(__file__).parent), "cuda").count(lambda: call).work


def test_waits_are_those_of_the_card():
    x, on_host = torch.ones(64, device="cuda"), torch.ones(64)
    calls = (lambda: x.sum().item(), x.nonzero, lambda: x.cpu().numpy(), lambda: x.tolist(), on_host.cuda)
    assert count(lambda: torch.tensor([1, 2], device="cuda")).of("waits") == 1
    assert [count(call).of("waits") for call in (*calls, torch.cuda.synchronize)] == [1] * 6
    assert count(lambda: (on_host.sum().item(), on_host.cuda(non_blocking=True))).of("waits") == 0


def test_backward_operators_are_on_their_forward_line():
    x = torch.ones(64, device="cuda", requires_grad=True)

    def step():
        y = x.tanh()
        y.sum().backward()

    assert any(each.code == "y = x.tanh()" and "tanh_backward" in each.operators for each in count(step).lines)


def test_generated_kernels_are_counted(dynamo):
    x, compiled = torch.ones(1024, device="cuda"), torch.compile(lambda x: x.sin().cos())
    work = count(lambda: compiled(x))
    assert [work.of(name) for name in ("graphs", "kernels", "operators", "bytes")] == [1, 1, 0, 2 * 4096]


def test_replays_are_named_and_go_on(dynamo):
    x, compiled = torch.ones(1024, device="cuda"), torch.compile(lambda x: x.sin(), mode="reduce-overhead")
    assert "a CUDA graph" in count(lambda: compiled(x)).unseen
    torch.testing.assert_close(compiled(x), x.sin())


def test_an_event_that_was_never_recorded_is_complete():
    assert torch.cuda.Event().query()


def test_sleep_takes_whole_cycles_only():
    with pytest.raises((RuntimeError, TypeError)):
        torch.cuda._sleep(1e6)


def test_an_empty_graph_only_warns():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.stream(torch.cuda.Stream()), pytest.warns(UserWarning, match="Graph is empty"):
        graph.capture_begin(capture_error_mode="thread_local")
        graph.capture_end()


def test_requested_bytes_are_exact_and_out_of_memory_is_not_sticky():
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_stats()["requested_bytes.all.current"]
    torch.empty(1_000_001, dtype=torch.uint8, device="cuda")
    assert torch.cuda.memory_stats()["requested_bytes.all.peak"] - before == 1_000_001
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(2**44, dtype=torch.uint8, device="cuda")
    torch.cuda.synchronize()
