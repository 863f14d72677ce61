"""Compute-bound kernels. `flops=` adds TFLOP/s to the summary."""

import pytest
import torch
import torch.nn.functional as F


@pytest.mark.parametrize("scale", [1, 2], ids=["small", "large"])
def test_matmul(gpuperf, randn, sized, scale):
    n = scale * sized(cpu=192, gpu=2048)
    a, b = randn(n, n), randn(n, n)

    out = gpuperf.measure(torch.matmul, a, b, flops=2 * n**3).result

    torch.testing.assert_close(out[0].float(), a[0].float() @ b.float(), rtol=2e-2, atol=0.5)


@pytest.mark.gpuperf(kernel="attention")
@pytest.mark.parametrize("causal", [False, True], ids=["full", "causal"])
def test_scaled_dot_product_attention(gpuperf, randn, sized, causal):
    shape = sized(cpu=(1, 4, 256, 64), gpu=(8, 16, 2048, 64))
    q, k, v = randn(*shape), randn(*shape), randn(*shape)

    out = gpuperf(F.scaled_dot_product_attention, q, k, v, is_causal=causal)

    assert out.shape == q.shape


@pytest.mark.gpuperf(kernel="convolution")
def test_conv2d(gpuperf, randn, sized):
    batch, channels, side = sized(cpu=(2, 32, 32), gpu=(64, 128, 56))
    images, weight = randn(batch, channels, side, side), randn(channels, channels, 3, 3)

    flops = 2 * images.numel() * channels * 9
    out = gpuperf.measure(lambda: F.conv2d(images, weight, padding=1), flops=flops).result

    assert out.shape == images.shape
