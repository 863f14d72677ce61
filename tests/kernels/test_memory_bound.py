"""Memory-bound kernels. `nbytes=` adds GB/s to the summary."""

import pytest
import torch
import torch.nn.functional as F


@pytest.fixture
def x(randn, sized):
    return randn(*sized(cpu=(512, 1024), gpu=(16384, 4096)))


@pytest.mark.gpuperf(kernel="norm")
def test_layer_norm(gpuperf, randn, x):
    weight, bias = randn(x.shape[-1]), randn(x.shape[-1])

    out = gpuperf.measure(F.layer_norm, x, weight.shape, weight, bias, nbytes=2 * x.nbytes).result

    assert out.shape == x.shape


def test_softmax(gpuperf, x):
    out = gpuperf.measure(torch.softmax, x, -1, nbytes=2 * x.nbytes).result

    totals = out.float().sum(-1)
    torch.testing.assert_close(totals, torch.ones_like(totals), rtol=0, atol=1e-2)


@pytest.mark.gpuperf(kernel="elementwise")
def test_gelu(gpuperf, x):
    out = gpuperf.measure(F.gelu, x, nbytes=2 * x.nbytes).result

    torch.testing.assert_close(out, x * (1 + torch.erf(x / 2**0.5)) / 2, rtol=1e-2, atol=1e-2)


def test_dropout(gpuperf, randn, sized):
    x = randn(*sized(cpu=(64, 1024), gpu=(16384, 4096)))

    out = gpuperf.measure(F.dropout, x, 0.25, nbytes=2 * x.nbytes).result

    assert out.shape == x.shape
