"""Device work for tests that run on both kinds of device."""

import torch

from pytest_gpuperf import clock
from tests import sim

CYCLES_PER_US = 1700


def spin(us):
    """About this long on any current card."""
    torch.cuda._sleep(us * CYCLES_PER_US)


def dawdle(us):
    until = clock.now() + us / 1e6
    while clock.now() < until:
        pass


def crash():
    """Queue a kernel that fails, and return before it has."""
    if sim.active():
        sim.machine().illegal_access()
    else:
        table, index = torch.ones(4, device="cuda"), torch.full((1,), 10**6, device="cuda")
        table[index * 0]  # Loads the module, which would otherwise wait for the spin.
        spin(20_000)
        table[index]
