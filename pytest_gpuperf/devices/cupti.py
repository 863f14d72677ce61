"""Keeping CUPTI, which torch's profiler traces with, from hanging or crashing on CUDA graphs."""

import contextlib
import os
from collections.abc import Iterator

import torch
from torch.profiler._utils import _init_for_cuda_graphs

TEARDOWN = "TEARDOWN_CUPTI"


def before_graphs() -> None:
    """On CUDA 11, a trace hangs on a graph from before the first profiler. On 13, this can empty later traces."""
    if (torch.version.cuda or "").startswith("11."):
        _init_for_cuda_graphs()


@contextlib.contextmanager
def kept_attached() -> Iterator[None]:
    """Around a trace. Before CUDA 12.6, CUPTI crashes on graphs once it has been torn down and attached again."""
    theirs = os.environ.get(TEARDOWN)
    os.environ[TEARDOWN] = "0"
    try:
        yield
    finally:
        os.environ.pop(TEARDOWN, None)
        if theirs is not None:
            os.environ[TEARDOWN] = theirs
