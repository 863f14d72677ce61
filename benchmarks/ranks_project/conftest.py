import os

import pytest
import torch.distributed as dist


@pytest.fixture(scope="session", autouse=True)
def group(gpuperf_device):
    if gpuperf_device.type == "cpu":
        # Else gloo's polling thread preempts its worker, and spins for a whole time slice.
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(os.environ["LOCAL_RANK"]) % len(cores)]})
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    dist.init_process_group("nccl" if gpuperf_device.type == "cuda" else "gloo")
    yield
    dist.destroy_process_group()
