"""`-p tests.sim.plugin` runs a whole pytest process on the simulated machine.

With SIM_MACHINE, a folder that the processes of one card share, each has a bias of its own, as on a real card.
"""

import contextlib
import os
from pathlib import Path

import psutil

from . import installed, machine
from .model import Bias

_stack = contextlib.ExitStack()


def pytest_configure():
    _stack.enter_context(installed(seed=os.getpid(), cards=int(os.environ.get("SIM_CARDS", "1"))))


def pytest_runtest_setup():
    """A process makes its context as its first test begins."""
    if (folder := os.environ.get("SIM_MACHINE")) and not machine().bias:
        earlier = sum(psutil.pid_exists(int(path.name)) for path in Path(folder).iterdir())
        Path(folder, str(os.getpid())).touch()
        machine().bias = Bias(os.getpid(), earlier)


def pytest_unconfigure():
    _stack.close()
