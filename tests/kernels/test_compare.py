"""Implementations side by side. Each is checked against the reference, timed forward and backward, and gated."""

import pytest
import torch
import torch.nn.functional as F


def eager(x, weight):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def by_norm(x, weight):
    mean_square = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=torch.float32) ** 2 / x.shape[-1]
    return x * torch.rsqrt(mean_square + 1e-6).to(x.dtype) * weight


def builtin(x, weight):
    return F.rms_norm(x, weight.shape, weight, 1e-6)


@pytest.mark.parametrize("rows", [64, 256, 1024])
def test_rms_norm(gpuperf, randn, sized, rows):
    x = randn(sized(cpu=1, gpu=16), rows, sized(cpu=256, gpu=4096), requires_grad=True)
    weight = randn(x.shape[-1])

    norms = {"builtin": builtin, "by_norm": by_norm, "eager": eager}
    gpuperf.compare(norms, x, weight, reference="eager", backward=True, nbytes=2 * x.nbytes)
