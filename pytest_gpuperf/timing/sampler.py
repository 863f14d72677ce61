"""Runs a timer under the warmup and sampling limits, and accounts for every call."""

from __future__ import annotations

import contextlib
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..gate import noise, stats
from ..records import Calls, Note, Reading
from ..settings import Settings
from . import clock, limits
from .device import Device
from .methods import Method
from .subject import Subject
from .timer import Timer

PROBE_EVERY_S = 0.02


class Pass(NamedTuple):
    samples_s: tuple[float, ...]
    reading: Reading
    notes: tuple[Note, ...]


@contextlib.contextmanager
def sampling(subject: Subject, device: Device, method: Method, settings: Settings) -> Iterator[Sampler]:
    """Warm the subject up, and yield a sampler for it."""
    __tracebackhide__ = True
    with device.current():
        device.synchronize()
        device.wake()
        timer = method.timer(subject, device)
        try:
            sampler = Sampler(timer, settings)
            sampler.warm_up()
            yield sampler
        finally:
            timer.close()


class Sampler:
    def __init__(self, timer: Timer, settings: Settings) -> None:
        self.timer, self._settings = timer, settings
        self._subject, self._device = timer.subject, timer.device
        self._warmup_calls = 0
        self._timed_calls: int | None = None
        self._notes: list[Note] = []
        self.host_s: float | None = None

    @property
    def calls(self) -> Calls:
        """``timed`` are the calls behind the first pass. Discarded samples and confirmation are ``other``."""
        timed = self._timed_calls or 0
        return Calls(self._warmup_calls, timed, self._subject.calls - self._warmup_calls - timed)

    def warm_up(self) -> None:
        __tracebackhide__ = True
        rule = limits.Warmup(self._settings.warmup_ms, self._settings.warmup_iters)
        began = None
        while not rule.done:
            seconds = self.timer.warm_call()
            if began is None:
                self._device.wake()  # The device may have idled through a long compile.
                began = clock.now()
            rule.add(seconds, clock.now() - began)
        self._warmup_calls = self._subject.calls
        if rule.cut_short:
            text = f"warmup ended at its {limits.WARMUP_CAP_S:g} s cap before timings were steady; set warmup_iters"
            self._notes.append(Note("warmup-cut-short", text))
        if _traced():
            self._notes.append(
                Note("tracer", "a tracer (coverage or a debugger) is running, and distorts host timings")
            )

    def take_pass(self) -> Pass:
        __tracebackhide__ = True
        rule = limits.Sampling(self._settings.max_ms, self._settings.max_iters, self._settings.tolerance)
        samples: list[float] = []
        probes, share = _Probes(self.timer), _CpuShare()
        spent = timed = 0
        self.timer.begin()
        began = clock.now()
        while not rule.done(samples, spent, clock.now() - began):
            with share.watching():
                sample = self.timer.sample(rule.room(spent))
            if sample.seconds is not None:
                samples.append(sample.seconds)
                spent += sample.calls
                timed += sample.calls
            # torch's threads spin on after a probe, which would make a sleeping function look busy.
            if self._device.asynchronous or share.of_thread() >= noise.SLEEPING_SHARE:
                probes.take_if_due()
        probes.take_if_due()
        samples = [stats.rounded(seconds, 6) for seconds in self.timer.end(samples)]
        if self._timed_calls is None:
            self._timed_calls = timed
            self.host_s = stats.rounded(stats.median(self.timer.host_times)) if self.timer.host_times else None
        reading = stats.summarise(samples, probes.readings(), None if self._device.asynchronous else share.value())
        notes = (*self._notes, *self.timer.notes(reading.median_s), *self._device.conditions())
        return Pass(tuple(samples), reading, notes)


class _Probes:
    def __init__(self, timer: Timer) -> None:
        self._timer = timer
        self._times: defaultdict[str, list[float]] = defaultdict(list)
        self._due = 0.0

    def take_if_due(self) -> None:
        if not self._times or clock.now() >= self._due:
            for name, seconds in self._timer.device.probe(self._timer.includes_host).items():
                self._times[name].append(seconds)
            self._due = clock.now() + PROBE_EVERY_S

    def readings(self) -> dict[str, float]:
        return {name: stats.rounded(stats.quantile(times, 0.1), 4) for name, times in self._times.items()}


class _CpuShare:
    """How much of the samples' time this thread, or any other in the process, spent computing."""

    def __init__(self) -> None:
        self._wall = self._thread = 0.0
        self._process: list[float] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        wall, thread, process = clock.now(), clock.thread_cpu(), clock.process_cpu()
        yield
        self._thread += clock.thread_cpu() - thread
        busy, took = clock.process_cpu() - process, max(clock.now() - wall, 1e-9)
        self._wall += took
        self._process.append(busy / took)

    def of_thread(self) -> float:
        return self._thread / self._wall

    def value(self) -> float:
        return round(min(1.0, max(self.of_thread(), stats.median(self._process))), 2)


def _traced() -> bool:
    monitoring = getattr(sys, "monitoring", None)
    return bool(sys.gettrace() or (monitoring and monitoring.get_tool(monitoring.COVERAGE_ID)))
