"""What runs on a target, and how it is started."""

import importlib.util
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from pytest_gpuperf.devices.targets import stubs
from tests.project import CHECKOUT

ONE = "def test_k(gpuperf): gpuperf(torch.sin, torch.ones(8, device='cuda'))"
NVCC = "nvcc -shared -Xcompiler -fPIC -arch=sm_90 step.cu -o step.so"
LOADS = "import ctypes\ndef test_k(gpuperf): gpuperf(ctypes.CDLL('./step.so').launch, None)"
EXTENSION = """
__global__ void step(float *x) { x[0] += AMOUNT; }
extern "C" void launch(float *x) { step<<<2, 32>>>(x); }
"""


def test_everyday_code_runs(own_suite):
    shutil.copy(CHECKOUT / "benchmarks/target_suites/everyday.py", own_suite.path / "test_k.py")
    run = own_suite.run("--gpuperf-update", PYTORCH_CUDA_ALLOC_CONF="expandable_segments:True")
    run.counts(passed=99, skipped=1).says("repeats can not be negative")
    called = {each["name"] for result in run.results.values() for each in result["work"]["launches"]}
    assert {"cudnnBackendExecute", "cudnnRNNForward", "cudnnBatchNormalizationBackwardEx", "cufftXtExec"} <= called


def test_the_example_suite_counts_as_recorded(own_suite):
    """If this fails after an upgrade: pytest tests/kernels --gpuperf-target=h200 --gpuperf-update"""
    run = own_suite.run(CHECKOUT / "tests/kernels", "--gpuperf-strict", "--gpuperf-confirm=off")
    assert run.code == 0, run.text
    assert {each["reason"] for each in run.results.values()} == {"work"}


def test_a_plugin_that_imports_torch_first_and_xdist(own_suite):
    own_suite.write("early.py", "").write("test_k.py", ONE)
    own_suite.write("conftest.py", "AT_IMPORT = torch.ones(1, device='cuda')")
    spaced = own_suite.path.parent / "a cache"
    run = own_suite.run("-p", "early", "-n1", "--gpuperf-update", target="b200", XDG_CACHE_HOME=str(spaced))
    run.counts(passed=1).says("NVIDIA B200 as a target", "baselines/counts/b200.json")


def test_after_an_upgrade_the_old_commit_is_counted_on_the_target(own_suite):
    test = "def test_k(gpuperf):\n    x = torch.ones(8).cuda()\n    assert x.sum().item() == 8\n    gpuperf(lambda: x.sin())"
    own_suite.write("test_k.py", test).commit()
    own_suite.run("--gpuperf-update")
    stored = json.loads((path := own_suite.path / "baselines/counts/h200.json").read_text())
    stored["entries"]["test_k.py::test_k"]["baseline"]["versions"]["triton"] = "3.0.0"
    path.write_text(json.dumps(stored))
    own_suite.write("test_k.py", test.replace("sin()", "sin().cos()"))
    own_suite.run().counts(failed=1).says("triton 3.0.0 -> ", "the baseline's commit was counted too", "now runs cos")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_an_extensions_kernel_is_known_by_its_code(own_suite):
    own_suite.write("step.cu", EXTENSION)
    own_suite.write("test_k.py", LOADS)
    for amount, args in ((1, ["--gpuperf-update"]), (2, [])):
        subprocess.run(f"{NVCC} -cudart=shared -DAMOUNT={amount}".split(), cwd=own_suite.path, check=True)
        run = own_suite.run(*args)
    run.says("needs a card: step has other code")


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_an_extension_with_a_runtime_of_its_own_is_refused_by_name(own_suite):
    own_suite.write("step.cu", EXTENSION)
    own_suite.write("test_k.py", LOADS)
    subprocess.run(f"{NVCC} -DAMOUNT=1".split(), cwd=own_suite.path, check=True)
    own_suite.run("--gpuperf-update").says("built without -cudart=shared", "0 of 1 recorded")


def test_refusals(own_suite):
    own_suite.write("test_k.py", ONE)
    own_suite.run(CC="no-such-compiler", XDG_CACHE_HOME=str(own_suite.path)).refused("needs a C compiler", "gcc")
    own_suite.run("--gpuperf-device=cpu").refused("needs a CUDA device")


def test_each_size_that_a_stub_writes_is_where_the_header_has_it():
    nvidia = Path(importlib.util.find_spec("torch").origin).parent.parent / "nvidia"
    headers = [each for name in ("cusolverDn", "cudnn_ops", "cudnn_adv") for each in nvidia.glob(f"*/include/{name}.h")]
    text = re.sub(r"/\*.*?\*/", "", "".join(each.read_text() for each in headers), flags=re.S)
    checked = 0
    for name, parameters in re.findall(r"\b(cu\w+)\s*\(([^();]*)\)\s*;", text):
        if written := re.search(r"\((.*size0.*)\) \{", stubs.source([name])):
            for ours, theirs in zip(written[1].split(","), parameters.split(","), strict=False):
                is_size = re.search(r"(?i)^(?!.*const).*\*\s*\w*(lwork|size|bytes)", theirs.strip())
                assert ("size" in ours) == bool(is_size), f"{name}: {theirs}"
            checked += 1
    assert checked > 50


def test_no_stub_returns_a_number_where_text_is_expected():
    nvidia = Path(importlib.util.find_spec("torch").origin).parent.parent / "nvidia"
    text = "".join(each.read_text(errors="replace") for each in nvidia.glob("*/include/*.h"))
    names = set(re.findall(r"char\s*\*\s*(?:[A-Z]+\s+)?((?:cu|nccl)\w+)\s*\(", text))
    assert {"ncclGetLastError", "cublasGetStatusName"} <= names
    assert "weak" not in stubs.source(names)
