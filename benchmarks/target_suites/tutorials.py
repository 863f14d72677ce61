"""Triton's tutorials. Each script runs as it is, apart from its sweep of times, and then its kernel is counted."""

import os
import runpy
from pathlib import Path

import pytest
import torch
import triton.testing


def rand(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.float16)


def trained(out):
    out.backward(torch.ones_like(out))


def learnt(*shape):
    return rand(*shape).requires_grad_()


CALLS = {
    "01": lambda it: it["add"](rand(2**20), rand(2**20)),
    "02": lambda it: it["softmax"](rand(1823, 781).float()),
    "03": lambda it: it["matmul"](rand(512, 512), rand(512, 512)),
    "04": lambda it: it["seeded_dropout"](rand(2**20), 0.5, 1),
    "05": lambda it: trained(it["layer_norm"](learnt(1151, 8192), (8192,), learnt(8192), learnt(8192), 1e-5)),
    "06": lambda it: trained(it["attention"](*(learnt(1, 2, 1024, 64) for _ in range(3)), True, 0.5, False)),
    "07": lambda it: it["asin_kernel"][it["grid"]](it["x"], it["output_triton"], it["n_elements"], BLOCK_SIZE=1024),
    "08": lambda it: it["group_gemm_fn"](it["group_A"], it["group_B"]),
    "09": lambda it: it["matmul_tma"](rand(1024, 1024), rand(1024, 1024), False),
}


@pytest.mark.parametrize("number", CALLS)
def test_tutorial(gpuperf, monkeypatch, number):
    monkeypatch.setattr(triton.testing.Mark, "run", lambda *_, **__: None)
    (script,) = Path(os.environ["TUTORIALS"]).glob(f"{number}-*.py")
    gpuperf(CALLS[number], runpy.run_path(str(script)))
