import pytest
import torch.distributed as dist


@pytest.fixture(scope="session", autouse=True)
def group(gpuperf_device):
    dist.init_process_group("nccl" if gpuperf_device.type == "cuda" else "gloo")
    yield
    dist.destroy_process_group()
