"""Fixtures shared by the example benchmarks."""

import pytest
import torch


@pytest.fixture(autouse=True)
def repeatable():
    """Seeded inputs, and one CPU thread: a fixed count keeps baselines comparable between machines and is steadier."""
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def sized(gpuperf_device):
    """Picks a size that fills a GPU, or one that a CPU finishes in about a millisecond."""
    return lambda *, cpu, gpu: cpu if gpuperf_device.type == "cpu" else gpu


@pytest.fixture
def randn(gpuperf_device, sized):
    """Makes random inputs. Zeros would flatter a GPU, which draws less power on them and so clocks higher."""
    dtype = sized(cpu=torch.float32, gpu=torch.float16)
    return lambda *shape, **options: torch.randn(*shape, device=gpuperf_device, **{"dtype": dtype, **options})
