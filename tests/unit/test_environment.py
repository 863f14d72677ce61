"""The flags and variables that are recorded with a baseline."""

import json
import os
import subprocess
import sys

import pytest
import torch

from pytest_gpuperf.provenance import environment

HELPER = """
import json, sys, torch
from pytest_gpuperf.provenance import environment
usual, wanted = environment.flags(), json.loads(sys.argv[1])
environment.set_flags(wanted)
assert environment.flags() == usual | wanted, environment.flags()
assert torch.get_float32_matmul_precision() == "high" and not torch.backends.cudnn.allow_tf32
assert torch.are_deterministic_algorithms_enabled() and torch.get_default_dtype() == torch.float64
assert (torch.ones(1, 1).float() @ torch.ones(1, 1).float()).dtype == torch.bfloat16
environment.set_flags(usual)
assert environment.flags() == usual, environment.flags()
if hasattr(torch.backends, "fp32_precision"):
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    assert environment.flags()["float32_matmul_precision"] == "high"
assert not torch.cuda.is_initialized()
"""


def test_another_process_is_made_to_match():
    with torch.autocast("cpu"), torch.no_grad():
        wanted = environment.flags()
    wanted |= {"float32_matmul_precision": "high", "cudnn.allow_tf32": "False", "cudnn.benchmark": "True"}
    wanted |= {"deterministic_algorithms": "2", "default_dtype": "torch.float64", "flash_sdp_enabled": "False"}
    subprocess.run([sys.executable, "-Werror::UserWarning:__main__", "-c", HELPER, json.dumps(wanted)], check=True)


@pytest.mark.parametrize(
    ("name", "value", "is_kept"),
    [
        ("ATEN_CPU_CAPABILITY", "default", True),
        ("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True,max_split_size_mb:128", True),
        ("ONEDNN_MAX_CPU_ISA", "AVX512_CORE_AMX_FP16", True),
        ("HOSTNAME", "box", False),
        ("OMPI_COMM_WORLD_RANK", "1", False),
        ("TORCH_HUB_TOKEN", "short", False),
        ("TRITON_REMOTE", "redis://me:word@host", False),
        ("TORCH_LOGIN", "hf_" + "aZ9" * 11, False),
        ("CUDA_VISIBLE_DEVICES", "3", False),
        ("TORCHINDUCTOR_CACHE_DIR", "cache", False),
        ("TORCHELASTIC_RUN_ID", "none", False),
        ("CUDA_MODULE_LOADING", "LAZY", False),
    ],
)
def test_only_variables_that_bear_on_speed_and_are_no_secret_are_kept(monkeypatch, name, value, is_kept):
    monkeypatch.setattr(os, "environ", {name: value})
    assert environment.variables() == ({name: value} if is_kept else {})
