"""Runs a timer under the warmup and sampling limits, and accounts for every call."""

from __future__ import annotations

import contextlib
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from .. import units
from ..gate import noise, stats
from ..records import Calls, Note, Reading
from ..settings import Settings
from . import clock, limits
from .device import Device
from .methods import Method, choose
from .subject import Subject
from .timer import Timer
from .wall import WallTimer

PROBE_EVERY_S = 0.015
SHAKE_EVERY_S = 0.005
SHAKE_AFTER = 6
"""Samples. The first call after a shake finds cold memory, and such calls must stay well clear of the median."""
DRIFT = 1.08
TURN_S = 1e-3
LONG_CALL_S = 1.5e-3
"""Above this a turn is one sample after the refilling call."""
SLOW_CALL_S = 0.05
"""Above this the caches do not matter, and a turn is a single call."""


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


def trace_once(subject: Subject, device: Device, settings: Settings, name: str) -> None:
    """Warm up, then make one untimed call in a named range. Nothing of ours runs inside that range."""
    __tracebackhide__ = True
    with device.current():
        _warm_up(WallTimer(subject, device, "warm"), settings, after_first=lambda: None)
        subject.prepare()
        device.synchronize()
        with device.marked(name):
            subject.call()
            device.synchronize()


def _warm_up(timer: Timer, settings: Settings, after_first: Callable[[], None]) -> limits.Warmup:
    __tracebackhide__ = True
    rule, began = limits.Warmup(settings.warmup_ms, settings.warmup_iters), None
    while not rule.done:
        seconds = timer.warm_call()
        if began is None:
            after_first()
            began = clock.now()
        rule.add(seconds, clock.now() - began)
    return rule


def measure_once(function: Callable[[], object], device: Device, settings: Settings) -> Pass:
    """One warmed pass outside pytest, on a device that has been activated."""
    with sampling(Subject(function), device, choose(settings, device, lambda name: None), settings) as sampler:
        return sampler.take_pass()


class Sampler:
    def __init__(self, timer: Timer, settings: Settings) -> None:
        self.timer, self._settings = timer, settings
        self._subject, self._device = timer.subject, timer.device
        self._warmup_calls = 0
        self._timed_calls: int | None = None
        self._notes: list[Note] = []
        self._turn_s = 0.0
        self.host_s: float | None = None

    @property
    def calls(self) -> Calls:
        """``timed`` are the calls behind the first pass. Discarded samples and confirmation are ``other``."""
        timed = self._timed_calls or 0
        return Calls(self._warmup_calls, timed, self._subject.calls - self._warmup_calls - timed)

    def warm_up(self) -> None:
        __tracebackhide__ = True
        # The device may idle through a long compile in the first call.
        rule = _warm_up(self.timer, self._settings, after_first=self._device.wake)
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
        conditions = self._device.conditions()
        probes, share = _Probes(self.timer), _CpuShare()
        samples, timed = self._take_samples(probes, share)
        probes.take_if_due()
        if self._timed_calls is None:
            self._timed_calls = timed
            self.host_s = stats.rounded(stats.median(self.timer.host_times)) if self.timer.host_times else None
        reading = stats.summarise(samples, probes.readings(), None if self._device.asynchronous else share.value())
        notes = [*self._notes, *self.timer.notes(reading.median_s), *conditions, *self._device.conditions()]
        notes += _drift(samples) if not self.timer.includes_host else []
        return Pass(tuple(samples), reading, tuple({note.code: note for note in notes}.values()))

    def turn(self) -> float:
        """One short turn of a race: a call to refill the caches, then the median of a few samples."""
        __tracebackhide__ = True
        samples: list[float] = []
        room, slow = limits.Sampling(None, self._settings.max_iters, 0).room(0), self._turn_s > SLOW_CALL_S
        self._device.shake()
        self.timer.begin(room)
        began = clock.now()
        while not samples or (not slow and len(samples) < 20 and (len(samples) < 4 or clock.now() - began < TURN_S)):
            if (seconds := self.timer.sample(room).seconds) is not None:
                samples.append(seconds)
            self.timer.read_peak()
            if self._turn_s > LONG_CALL_S and len(samples) == 2:
                break
        samples = self.timer.end(samples)
        self._turn_s = stats.median(samples[1:] or samples)
        return self._turn_s

    def _take_samples(self, probes: _Probes, share: _CpuShare) -> tuple[list[float], int]:
        __tracebackhide__ = True
        rule = limits.Sampling(self._settings.max_ms, self._settings.max_iters, self._settings.tolerance)
        samples: list[float] = []
        spent, timed = 0, self.timer.begin(rule.room(0))
        began, before = clock.now(), self._subject.calls
        shaken, shake_due = 0, began + SHAKE_EVERY_S
        while len(samples) < self.timer.max_samples and not rule.done(samples, spent, clock.now() - began):
            with share.watching():
                sample = self.timer.sample(rule.room(spent))
            self.timer.read_peak()
            if sample.seconds is not None:
                samples.append(sample.seconds)
                spent += sample.calls
                timed += self._subject.calls - before
            before = self._subject.calls
            if len(samples) >= shaken + SHAKE_AFTER and clock.now() >= shake_due:
                self._device.shake()
                shaken, shake_due = len(samples), clock.now() + SHAKE_EVERY_S
            # torch's threads spin on after a probe, which would make a sleeping function look busy.
            if self._device.asynchronous or share.of_thread() >= noise.SLEEPING_SHARE:
                probes.take_if_due()
        final = self.timer.end(samples)
        return [stats.rounded(seconds, 6) for seconds in final], timed - (len(samples) - len(final))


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


def _drift(samples: list[float]) -> list[Note]:
    third = len(samples) // 3
    if third < 3 or 1 / DRIFT < (ratio := stats.median(samples[-third:]) / stats.median(samples[:third])) < DRIFT:
        return []
    cause = "power or heat is lowering the clock, or state builds up" if ratio > 1 else "it needs a longer warmup"
    return [Note("drift", f"late samples differ from early ones by {units.change(ratio)}: {cause}")]
