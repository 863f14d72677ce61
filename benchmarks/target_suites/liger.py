"""The 40 benchmarks of tests/h200/liger, written again from their names and inputs."""

import os

import pytest
import torch
import torch.nn.functional as F
from liger_kernel import ops

OPS = {
    "swiglu": lambda x, y, w: ops.swiglu.LigerSiLUMulFunction.apply(x, y),
    "geglu": lambda x, y, w: ops.geglu.LigerGELUMulFunction.apply(x, y),
    "rms_norm": lambda x, y, w: ops.rms_norm.LigerRMSNormFunction.apply(x, w, 1e-6),
    "layer_norm": lambda x, y, w: ops.layer_norm.LigerLayerNormFunction.apply(x, w, w, 1e-6),
    "softmax": lambda x, y, w: ops.softmax.LigerSoftmaxFunction.apply(x),
}
SCALED = {
    "gelu": F.gelu,
    "gram": lambda x: x @ x.T,
    "cumsum": lambda x: x.cumsum(-1),
    "amax": lambda x: x.amax(-1),
    "flip": lambda x: x.flip(-1),
}


def tensor(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


@pytest.mark.parametrize("rows", [64, 2048, 16384])
@pytest.mark.parametrize("op", OPS)
def test_liger(gpuperf, op, rows):
    inputs = [each.requires_grad_() for each in (tensor(rows, 4096), tensor(rows, 4096), tensor(4096))]
    out = gpuperf(OPS[op], *inputs)
    gpuperf.measure(
        lambda grad: torch.autograd.grad(out, inputs, grad, retain_graph=True, allow_unused=True),
        tensor(rows, 4096),
        name="backward",
    )


@pytest.mark.parametrize("rows", [64, 4096])
@pytest.mark.parametrize("op", SCALED)
def test_scaled(gpuperf, op, rows):
    x = tensor(rows, 2048)

    def repeated():
        for _ in range(int(os.environ.get("REPEATS", "10"))):
            SCALED[op](x)

    gpuperf(repeated)
