import torch
from liger_kernel.ops.fused_linear_cross_entropy import LigerFusedLinearCrossEntropyFunction


def test_fused_linear_cross_entropy(gpuperf):
    x = torch.randn(2048, 4096, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    weight = torch.randn(32000, 4096, device="cuda", dtype=torch.bfloat16, requires_grad=True)
    target = torch.randint(32000, (2048,), device="cuda")
    gpuperf(LigerFusedLinearCrossEntropyFunction.apply, x, weight, target)
