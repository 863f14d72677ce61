"""What one call is found to do."""

import ctypes
import io
import logging
import sys
import threading
import types
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from pytest_gpuperf.counting import operators
from pytest_gpuperf.counting.counter import Counter
from pytest_gpuperf.counting.sources import Sources
from pytest_gpuperf.errors import GpuperfError

X = torch.ones(64, 64)
SIZE = 64 * 64 * 4
ROWS = torch.arange(4)
HALF = X.bfloat16()
JAGGED = torch.nested.nested_tensor([X, X], layout=torch.jagged)
LSTM = torch.nn.LSTM(64, 16)
LIBC = ctypes.CDLL(None)


def count(call, device="cpu"):
    call()
    return Counter(Sources(Path(__file__).parent, Path(__file__).parent), device).count(lambda: call).work


def line(work, text):
    (found,) = (each for each in work.lines if text in each.code)
    return found


# fmt: off
AMOUNTS = {
    "an add": (lambda: X + X, {"operators": 1, "bytes": 3 * SIZE, "peak_bytes": SIZE}),
    "a view": (lambda: X.t()[1:], {"operators": 0, "views": 2, "bytes": 0, "peak_bytes": 0}),
    "a broadcast": (lambda: X + X[0].expand(64, 64), {"bytes": 2 * SIZE + 256}),
    "a product": (lambda: X @ X, {"flops": 2 * 64**3}),
    "a product in 16 bits": (lambda: HALF @ HALF, {"flops": 0, "half_flops": 2 * 64**3}),
    "a convolution": (lambda: F.conv2d(X[None, None], X[None, None, :3, :3]), {"convolutions": 1, "conv_flops": 2 * 9 * 62**2}),
    "attention": (lambda q=X[None, None]: F.scaled_dot_product_attention(q, q, q), {"flops": 4 * 64**3}),
    "causal attention": (lambda q=X[None, None]: F.scaled_dot_product_attention(q, q, q, is_causal=True), {"flops": 2 * 64**3}),
    "an LSTM": (torch.no_grad()(lambda: LSTM(X)), {"flops": 2 * 64 * 64 * (64 + 16)}),
    "several at once, in place": (lambda: torch._foreach_exp_([X.new_zeros(0), torch.empty(64, 64)]), {"bytes": 2 * SIZE, "slow_elements": 64 * 64}),
    "a tensor from a list": (lambda: torch.tensor([0.0] * 100), {"operators": 1, "bytes": 400, "peak_bytes": 400}),
    "a lookup": (lambda: F.embedding(ROWS, X), {"bytes": 32 + 2 * 4 * 256}),
    "zeros": (lambda: torch.zeros_like(X), {"bytes": SIZE}),
    "a transposed copy": (lambda: X.t().contiguous(), {"slow_elements": 64 * 64}),
    "a chain": (lambda: X.neg().neg().neg().neg(), {"operators": 4, "peak_bytes": 2 * SIZE}),
    "inference mode": (torch.inference_mode()(lambda: F.linear(X, X).sum().item()), {"flops": 2 * 64**3, "waits": 1}),
    "a jagged tensor": (lambda: JAGGED.neg(), {"bytes": 4 * SIZE}),
}
WAITS = {
    "item": (lambda: X.sum().item(), 1), "bool": (lambda: bool(X.sum()), 1), "nonzero": (X.nonzero, 1),
    "a mask": (lambda: X[X > 0], 1), "indices": (lambda: X[ROWS], 0), "unique": (X.unique, 1),
    "tolist": (lambda: X.tolist(), 1), "cpu and numpy": (lambda: X.cpu().numpy(), 1), "equal": (lambda: torch.equal(X, X), 1),
    "print": (lambda: print(X, file=io.StringIO()), 1), "format": (lambda: f"{X.sum():.2f}", 1),
    "a loop": (lambda: [each.item() for each in ROWS], 4), "a fill": (lambda: X.clone().__setitem__(X > 0, 0), 0),
    "a coin": (lambda: bool(torch.rand(()) < 0.5), 0), "a number": (lambda: torch.tensor(4).sqrt().item(), 0),
    "row by row": (lambda: [row.tolist() for row in X[:3]], 3), "each row's copy": (lambda: [row.cpu() for row in X[:3]], 3),
    "a log that pytest formats": (lambda: logging.getLogger().warning("%s", X), 0),
    "one_hot": (lambda: F.one_hot(ROWS, 9), 0),
}
# fmt: on


@pytest.mark.parametrize("name", AMOUNTS)
def test_amounts(name):
    call, expected = AMOUNTS[name]
    work = count(call)
    assert {key: work.of(key) for key in expected} == expected


@pytest.mark.parametrize("name", WAITS)
def test_waits(name):
    call, expected = WAITS[name]
    assert count(call).of("waits") == expected


def test_an_optimizers_step_count_and_the_hosts_own_tensors_are_no_waits():
    weight = torch.nn.Parameter(X.clone())
    weight.grad = X
    assert count(torch.optim.Adam([weight]).step).of("waits") == 0
    assert count(lambda: X.sum().item(), "cuda").of("waits") == 0


@pytest.mark.parametrize("non_blocking", [False, True])
def test_a_copy_between_devices_waits_unless_told_not_to(non_blocking):
    work = count(lambda: X.to("meta", non_blocking=non_blocking), "meta")
    assert (work.of("copies"), work.of("copied_bytes"), work.of("waits")) == (1, SIZE, int(not non_blocking))


def test_backward_operators_are_on_their_forward_line():
    weight = X.clone().requires_grad_()

    def step():
        hidden = weight.tanh()
        loss = (hidden @ X).sum()
        loss.backward()
        weight.grad = None

    work = count(step)
    assert line(work, "weight.tanh()").operators == {"tanh": 1, "tanh_backward": 1}
    assert line(work, "hidden @ X").operators == {"mm": 2, "sum": 1}
    assert line(work, "hidden @ X").largest == "float32[64,64]"


@torch.library.custom_op("gpuperf_tests::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return x.clone().mul_(2)


def test_a_custom_op_is_counted_from_inside():
    assert line(count(lambda: twice(X)), "x.clone().mul_(2)").operators == {"clone": 1, "mul_": 1}


def in_a_thread():
    thread = threading.Thread(target=X.sum)
    thread.start()
    thread.join()


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: np.ones(4) @ np.ones(4), "numpy"),
        (lambda: LIBC.abs(1), "ctypes"),
        (in_a_thread, "other threads or processes"),
        (lambda: torch.linalg.eigh(X), "the inside of linalg_eigh"),
    ],
)
def test_what_cannot_be_seen_is_named(call, name):
    assert list(count(call).unseen) == [name]


TRITON = """
class JITFunction:
    def __init__(self, fn): self.fn = fn
    def run(self, *args, grid, warmup, **kwargs): args[0].zero_()
class Autotuner:
    def __init__(self, fn): self.fn = fn
    def _bench(self, *args): self.fn.run(*args, grid=1, warmup=False)
    def run(self, *args, **kwargs):
        self._bench(*args)
        self.fn.run(*args, grid=1, warmup=True)
        self.fn.run(*args, grid=1, warmup=False, **kwargs)
"""
"""As much of Triton's runtime as is listened for."""


def test_a_triton_launch_is_counted_by_its_tensors_and_its_trials_are_not():
    triton = types.ModuleType("triton.runtime.jit")
    exec(TRITON, vars(triton))
    tuned, out = triton.Autotuner(triton.JITFunction(in_a_thread)), X.clone()
    work = count(lambda: tuned.run(out, 64, source=X))
    assert (work.of("kernels"), work.of("operators"), work.of("bytes")) == (1, 0, 2 * SIZE)
    assert work.unseen == {"the inside of in_a_thread": 1}


def test_generated_kernels_are_counted_and_the_function_stays_compiled(dynamo):
    compiled = torch.compile(lambda x: (x @ x).sin().cos())
    graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    first, second = (count(lambda: compiled(X)) for _ in range(2))
    assert first.counts == second.counts
    assert [first.of(name) for name in ("graphs", "kernels", "operators", "eager")] == [1, 1, 1, 0]
    assert (first.of("bytes"), first.of("peak_bytes")) == (4 * SIZE, SIZE)
    assert torch._dynamo.utils.counters["stats"]["unique_graphs"] == graphs + 1


def test_a_subclass_of_a_built_in_type_is_no_extension():
    assert count(lambda: type("Output", (dict,), {})().get("a")).unseen == {}


def test_a_line_is_stored_without_its_comment_or_a_long_word():
    work = count(lambda: X.sum() + len("sk-0123456789abcdefgh") + len("0123456789abcdefghijklmn"))  # A comment.
    assert work.lines[-1].code.endswith('len("***") + len("..."))')


def test_an_error_leaves_nothing_installed_and_another_profiler_is_left_alone():
    counter = Counter(Sources(Path(), Path()), "cpu")
    with pytest.raises(RuntimeError):
        counter.count(lambda: lambda: X @ ROWS)
    assert (sys.getprofile(), torch._C._len_torch_dispatch_stack()) == (None, 0)
    sys.setprofile(profiler := lambda *_: None)
    try:
        with pytest.raises(GpuperfError, match="another profiler"):
            counter.count(lambda: X.sum)
        assert sys.getprofile() is profiler
    finally:
        sys.setprofile(None)


def test_attention_has_one_name_on_every_card():
    aten = torch.ops.aten
    kernels = (aten._scaled_dot_product_cudnn_attention, aten._scaled_dot_product_flash_attention)
    assert {operators.of(each.default).name for each in kernels} == {"scaled_dot_product_attention"}


def test_a_maximum_with_its_indices_outweighs_one_without():
    x = torch.ones(64, 64)
    with_indices, *others = (count(each).of("slow_elements") for each in (lambda: x.max(0), lambda: x.amax(0), x.max))
    assert with_indices > 0 and others == [0, 0]


def test_a_step_count_is_on_the_host_until_it_is_computed_from_more():
    step, total = torch.tensor(0.0), torch.tensor(0.0)
    assert count(lambda: step.add_(1).item()).of("waits") == 0
    assert count(lambda: total.add_(X[0, 0]).item()).of("waits") == 1


def test_a_cpu_takes_a_list_of_tensors_one_by_one():
    assert count(lambda: torch._foreach_neg([X, X, X])).of("operators") == 3
