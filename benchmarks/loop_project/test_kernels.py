import kernels
import pytest
import torch
import torch.nn.functional as F
from torch import randn

CALLS = {
    "matmul": lambda: (torch.mm, randn(192, 192), randn(192, 192)),
    "rms_norm": lambda: (kernels.rms_norm, randn(64, 1024), randn(1024)),
    "softmax": lambda: (torch.softmax, randn(256, 1024), -1),
    "conv": lambda: (F.conv2d, randn(2, 16, 32, 32), randn(16, 16, 3, 3)),
    "python": lambda: (kernels.in_python, list(range(500))),
    # The race was not adjusted to these.
    "swiglu": lambda: (kernels.swiglu, randn(128, 2048), randn(128, 2048)),
    "attention": lambda: (F.scaled_dot_product_attention, *randn(3, 2, 4, 128, 32)),
    "embedding": lambda: (F.embedding_bag, torch.randint(50_000, (256, 20)), randn(50_000, 64)),
    "sort": lambda: (torch.sort, randn(8, 1000)),
    "tiny": lambda: (torch.add, randn(16), randn(16)),
}


@pytest.mark.parametrize("name", CALLS)
def test_kernel(gpuperf, name):
    gpuperf(kernels.repeated, *CALLS[name]())
