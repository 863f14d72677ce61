"""`-p tests.sim.plugin` runs a whole pytest process on the simulated machine."""

import contextlib
import os

from . import installed

_stack = contextlib.ExitStack()


def pytest_configure():
    _stack.enter_context(installed(seed=os.getpid(), cards=int(os.environ.get("SIM_CARDS", "1"))))


def pytest_unconfigure():
    _stack.close()
