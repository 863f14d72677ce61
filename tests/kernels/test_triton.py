"""A Triton kernel. Its first call compiles it, and that call is warmup."""

import pytest
import torch
import torch.nn.functional as F


@pytest.mark.gpuperf(kernel="triton_swiglu", requires="cuda")
def test_swiglu(gpuperf, randn):
    pytest.importorskip("triton")
    from triton_swiglu import swiglu

    gate, up = randn(8192, 4096), randn(8192, 4096)

    out = gpuperf.measure(swiglu, gate, up, nbytes=3 * gate.nbytes).result

    torch.testing.assert_close(out, F.silu(gate) * up, rtol=1e-2, atol=1e-2)
