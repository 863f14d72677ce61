import os

import kernels
import pytest
import torch

NAMES = ("spin", "sleep") * 5 if os.environ.get("STEADY") else kernels.OPERATORS


@pytest.mark.parametrize("size", kernels.SIZES)
@pytest.mark.parametrize("name", NAMES)
def test_kernel(request, name, size):
    torch.set_num_threads(int(os.environ.get("THREADS", "1")))
    request.getfixturevalue("gpuperf" if request.config.getoption("gpuperf") else "benchmark")(kernels.make(name, size))
