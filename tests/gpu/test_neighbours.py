"""Other processes on the card, and other allocators in this one."""

import contextlib
import math
import subprocess
import sys

from tests import sim
from tests.gpu.test_methods import codes, run
from tests.gpu.test_survival import HEALTHY

NEIGHBOUR = """
import sys, time, torch
x, end = torch.randn(4096, 4096, device="cuda"), time.time() + 150
print((x @ x).sum().item(), flush=True)
while time.time() < end:
    (x @ x).sum().item() if sys.argv[1] == "busy" else time.sleep(1)
"""
PLUGGABLE = """
import ctypes, psutil, torch
runtime = ctypes.CDLL(next(each.path for each in psutil.Process().memory_maps() if "libcudart" in each.path))

@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_void_p)
def allocate(size, device, stream):
    runtime.cudaMalloc(ctypes.byref(address := ctypes.c_void_p()), ctypes.c_size_t(size))
    return address.value

never_free = ctypes.CDLL(None).getpid  # Tensors outlive Python's callbacks.
addresses = (ctypes.cast(each, ctypes.c_void_p).value for each in (allocate, never_free))
torch._C._cuda_changeCurrentAllocator(torch._C._cuda_customAllocator(*addresses))
"""


@contextlib.contextmanager
def neighbour(kind):
    if sim.active():
        sim.machine().card.strangers, sim.machine().card.shared_until = 1, math.inf if kind == "busy" else 0
        yield
        return
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR, kind], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


def test_an_idle_process_on_the_card_spoils_nothing(project, backend):
    with neighbour("idle"):
        assert codes(run(project, backend, HEALTHY, "--gpuperf-update").only) <= {"near-floor"}
    assert set(project.entries) == {"test_after"}


def test_a_busy_process_on_the_card_spoils_the_measurement(project, backend):
    with neighbour("busy"):
        outcome = run(project, backend, HEALTHY, "--gpuperf-update")
    assert (outcome.only["verdict"], "other-process" in codes(outcome.only)) == ("inconclusive", True)
    assert not list(project.path.glob("baselines/**/*.json"))


def test_a_pluggable_allocator_loses_only_the_memory_figure(project, backend):
    if sim.active():
        sim.machine().pluggable_allocator = True
    else:
        project.write("conftest.py", PLUGGABLE)
    row = run(project, backend, 'def test_k(gpuperf): gpuperf(torch.ones(2**24, device="cuda").neg_)').only
    assert (row["verdict"], row["peak_bytes"], row["median_s"] > 10e-6) == ("new", None, True)
