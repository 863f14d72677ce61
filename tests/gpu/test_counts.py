"""What counting assumes of a real card. The simulation has no CUDA tensors, so it cannot stand in."""

import os
from pathlib import Path

import pytest
import torch

from pytest_gpuperf.counting.counter import Counter

pytestmark = pytest.mark.skipif(not os.environ.get("REAL_GPU"), reason="needs a card; run `make gpu-check`")


def count(call):
    for _ in range(3):
        call()
    return Counter(Path(__file__).parent, Path(__file__).parent, "cuda").count(lambda: call).work


def test_real_waits_are_those_of_the_card():
    x, on_host = torch.ones(64, device="cuda"), torch.ones(64)
    calls = (lambda: x.sum().item(), x.nonzero, lambda: x.cpu().numpy(), lambda: x.tolist(), on_host.cuda)
    assert count(lambda: torch.tensor([1, 2], device="cuda")).of("waits") == 1
    assert [count(call).of("waits") for call in (*calls, torch.cuda.synchronize)] == [1] * 6
    assert count(lambda: (on_host.sum().item(), on_host.cuda(non_blocking=True))).of("waits") == 0


def test_real_backward_operators_are_on_their_forward_line():
    x = torch.ones(64, device="cuda", requires_grad=True)

    def step():
        y = x.tanh()
        y.sum().backward()

    assert any(each.code == "y = x.tanh()" and "tanh_backward" in each.operators for each in count(step).lines)


def test_real_generated_kernels_are_counted(dynamo):
    x, compiled = torch.ones(1024, device="cuda"), torch.compile(lambda x: x.sin().cos())
    work = count(lambda: compiled(x))
    assert [work.of(name) for name in ("graphs", "kernels", "operators", "bytes")] == [1, 1, 0, 2 * 4096]


def test_real_replays_are_named_and_go_on(dynamo):
    x, compiled = torch.ones(1024, device="cuda"), torch.compile(lambda x: x.sin(), mode="reduce-overhead")
    assert "a CUDA graph" in count(lambda: compiled(x)).unseen
    torch.testing.assert_close(compiled(x), x.sin())
