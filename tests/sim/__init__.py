"""A simulated CUDA machine in virtual time. It sits below the timers, so the shipped CUDA code runs on it unchanged.

It shows that the code does what it means to, on a device that behaves as CUDA is documented to. It cannot show that a
real driver does. Its numbers are made up by the model, and must never be published or recorded as a GPU's.
"""

import contextlib
import os
import sys
from unittest import mock

import torch

from pytest_gpuperf import clock

from . import api, nvml, profiler, tensors
from .model import Machine

_machines = []


def active():
    return bool(_machines)


def machine():
    """The machine that is installed now."""
    return _machines[-1]


@contextlib.contextmanager
def installed(**options):
    sim = Machine(**options)
    patches = [
        (clock, {"now": sim.read_clock, "sleep": sim.pause}),
        (torch.cuda, api.Cuda(sim).names()),
        (torch.cuda.nvtx, api.nvtx(sim)),
        (torch.version, {"cuda": None, "hip": "6.4"} if sim.rocm else {"cuda": "13.0"}),
        *zip((torch.autograd.profiler, torch.profiler), profiler.names(sim), strict=True),
        (torch.autograd, {"_profiler_enabled": lambda: sim.trace is not None}),
    ]
    with contextlib.ExitStack() as stack:
        for target, names in patches:
            stack.enter_context(mock.patch.multiple(target, **names))  # Fails on a name that torch does not have.
        stack.enter_context(
            mock.patch("torch._C._cuda_hasPrimaryContext", lambda at: sim.cards[at].has_context, create=True)
        )
        stack.callback(_restore_module, "pynvml", sys.modules.get("pynvml"))
        sys.modules["pynvml"] = nvml.module(sim) if sim.has_nvml else None
        sim.launch_blocking = os.environ.get("CUDA_LAUNCH_BLOCKING") == "1"
        stack.enter_context(tensors.Placement(sim))
        stack.enter_context(tensors.Kernels(sim))
        _machines.append(sim)
        stack.callback(_machines.pop)
        yield sim


def _restore_module(name, module):
    if module is None:
        del sys.modules[name]
    else:
        sys.modules[name] = module
