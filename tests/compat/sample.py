"""A small project whose commits are the same wherever it is built, so that stored files can name them."""

import os
from unittest import mock

from tests.project import git

FILES = {
    ".gitignore": "*\n!*.py\n!*.ini\n!.gitignore\n",
    "pytest.ini": "[pytest]\ngpuperf_device = cpu\ngpuperf_device_key = box\n",
    "conftest.py": """\
import contextlib, pytest, torch
from tests import scripted

stack = contextlib.ExitStack()
def pytest_configure():
    stack.enter_context(scripted.installed())
    stack.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(1)
def pytest_unconfigure(): stack.close()
""",
    "test_k.py": """\
import pytest, torch, kernel
from tests.scripted import work

@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_steady(gpuperf, dtype):
    gpuperf.measure(lambda x: work(kernel.MS), torch.ones(4, 2, dtype=dtype), flops=1e9, nbytes=1e6, budget="1s")
    gpuperf.measure(work, 2, name="gr\\u00f6\\u00dfe")
def test_jittery(gpuperf): gpuperf(work, kernel.MS, jitter=0.01)
def test_versus(gpuperf): gpuperf.measure(work, versus=lambda: work(3), min_speedup=2)
def test_stock(benchmark):
    benchmark.extra_info["shape"] = [1, 2]
    benchmark.pedantic(work, rounds=5, iterations=2)
def test_lookup(gpuperf, gpuperf_tbe):
    gpuperf_tbe.report([1, 1, 2], [0, 2, 3], [10], [4])
    gpuperf(work)
@pytest.mark.skip
def test_skipped(gpuperf): pass
""",
}
RANKS = """\
import time, torch, torch.distributed as dist

def test_all_reduce(gpuperf):
    dist.init_process_group("gloo")
    gpuperf(lambda x: (time.sleep(0.005 * dist.get_rank()), dist.all_reduce(x)), torch.zeros(8))
    dist.destroy_process_group()
"""
EVERY_VERDICT = """\
import torch
from tests import sim

LATER = {later}
def call(us=100, mib=1): return lambda: (sim.machine().kernel(us), torch.empty(mib << 18, device="cuda"))

def test_same(gpuperf): gpuperf(call())
def test_slower(gpuperf): gpuperf(call(us=100 + 50 * LATER))
def test_faster(gpuperf): gpuperf(call(us=100 - 50 * LATER))
def test_larger(gpuperf): gpuperf(call(mib=1 + LATER))
def test_larger_allowed(gpuperf): gpuperf(call(mib=1 + LATER))
def test_both(gpuperf): gpuperf(call(us=100 + 50 * LATER, mib=1 + LATER))
def test_budget(gpuperf): gpuperf.measure(call(us=100 + 50 * LATER), budget="120us")
def test_speedup(gpuperf): gpuperf.measure(call(us=100 + 100 * LATER), versus=call(us=300), min_speedup=2)
def test_changed(gpuperf): gpuperf.measure(call(), l2="warm" if LATER else "cold")
def test_idle(gpuperf): gpuperf((lambda: None) if LATER else call())
"""


def commit(folder, ms):
    """Commit the project with a kernel that takes `ms`."""
    for name, text in {**FILES, "kernel.py": f"MS = {ms}\n"}.items():
        (folder / name).write_text(text)
    with mock.patch.dict(os.environ, {f"GIT_{role}_DATE": "2026-01-01T00:00:00Z" for role in ("AUTHOR", "COMMITTER")}):
        for command in (["init", "-q", "-b", "main"], ["add", "-A"], ["commit", "-q", "-m", f"Take {ms} ms"]):
            git(folder, *command)
