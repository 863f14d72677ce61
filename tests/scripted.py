"""Scripted time for the CPU: `work(ms)` moves the plugin's clock, so that tests neither wait nor flake."""

import contextlib
import random
from unittest import mock

from pytest_gpuperf import clock
from pytest_gpuperf.devices import probes


class Time:
    def __init__(self):
        self.now = self.cpu = 0.0
        self.machine = 1.0
        """How slow the machine is. It stretches the probes, and work that is not `fixed`."""
        self.calls = 0
        self.random = random.Random(0)

    def sleep(self, seconds):
        self.now += seconds

    def compute(self, seconds):
        self.now += seconds
        self.cpu += seconds


time = Time()


def work(ms=1.0, *, jitter=0.0, fixed=False):
    time.calls += 1
    time.compute(ms / 1000 * (1 if fixed else time.machine) * time.random.lognormvariate(0, jitter))
    return time.calls


def nap(ms=1.0):
    time.sleep(ms / 1000 * time.random.lognormvariate(0, 0.02))


def active():
    return clock.sleep == time.sleep


@contextlib.contextmanager
def installed():
    time.__init__()
    clocks = {"now": lambda: time.now, "thread_cpu": lambda: time.cpu, "process_cpu": lambda: time.cpu}
    with (
        mock.patch.multiple(clock, sleep=time.sleep, **clocks),
        mock.patch.object(probes, "_timed", lambda job: 1e-4 * time.machine),
    ):
        yield time
