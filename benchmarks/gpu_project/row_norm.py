"""A Triton kernel that spills its registers when it is given one warp."""

import torch
import triton
import triton.language as tl


@triton.jit
def row_norm(source, target, WIDTH: tl.constexpr):
    places = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(source + places).to(tl.float32)
    tl.store(target + places, row * tl.rsqrt(tl.sum(row * row) / WIDTH + 1e-6) * tl.sigmoid(row))


def launch(x: torch.Tensor, warps: int) -> torch.Tensor:
    out = torch.empty_like(x)
    row_norm[(len(x),)](x, out, x.shape[1], num_warps=warps)
    return out
