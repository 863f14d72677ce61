"""Ground truth on a real card: a Triton kernel that spins on the GPU's nanosecond timer and stores how long it ran."""

from __future__ import annotations

from collections.abc import Callable

import torch
import triton
import triton.language as tl


@triton.jit(do_not_specialize=["nanoseconds"])
def spin_kernel(spun_ptr, nanoseconds):
    start = tl.extra.cuda.globaltimer()
    now = tl.extra.cuda.globaltimer()
    while now - start < nanoseconds:
        now = tl.extra.cuda.globaltimer()
    tl.store(spun_ptr, now - start)


def triton_spin(seconds: float) -> Callable[[], torch.Tensor]:
    """Return a function that spins for ``seconds``, and returns a tensor with the nanoseconds that it really spun."""
    spun = torch.zeros(1, dtype=torch.int64, device="cuda")

    def call() -> torch.Tensor:
        spin_kernel[(1,)](spun, round(seconds * 1e9), num_warps=1)
        return spun

    return call
