"""Runs a timer under the warmup and sampling limits, and accounts for every call."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import NamedTuple

from .. import clock, stats
from ..devices.cpu import Device
from ..notes import note
from ..records import Calls, Note, RankTime, Reading
from ..settings import Timing
from . import limits, tracers
from .calls import Caller
from .disturbances import drift
from .methods import Plan, choose
from .observer import Observer, Step
from .passes import Collector
from .subject import Subject
from .timers.base import Timer
from .timers.wall import WallTimer

__tracebackhide__ = True
TURN_S = 1e-3
FEWEST_IN_TURN, MOST_IN_TURN = 4, 20


class Pass(NamedTuple):
    samples_s: tuple[float, ...]
    reading: Reading
    notes: tuple[Note, ...]
    ranks: tuple[RankTime, ...] = ()


@contextlib.contextmanager
def sampling(
    subject: Subject, device: Device, plan: Plan, observer: Observer | None = None, *, warm: bool = True
) -> Iterator[Sampler]:
    """Yield a sampler for the subject, by default warmed up."""
    with device.current():
        if subject.calls:
            device.look_around()
        device.synchronize()
        device.wake()
        timer = plan.timer(subject, device, plan.l2)
        try:
            sampler = Sampler(timer, plan, observer)
            if warm:
                sampler.warm_up()
            yield sampler
        finally:
            timer.close()


def trace_once(subject: Subject, device: Device, plan: Plan, name: str) -> None:
    """Warm up, then make one untimed call in a named range. Nothing of ours runs inside that range."""
    with device.current():
        Sampler(WallTimer(subject, device, "warm"), plan).warm_up(wake=False)
        subject.prepare()
        device.synchronize()
        with device.marked(name):
            subject.call()
            device.synchronize()


def measure_once(function: Callable[[], object], device: Device, timing: Timing) -> Pass:
    """One warmed pass outside pytest, on a device that has been activated."""
    with sampling(Subject(function), device, choose(timing, device)) as sampler:
        return sampler.take_pass()


def take_passes(samplers: Sequence[Sampler]) -> list[Pass]:
    """One pass each, in short slices by turns, so that a change in the machine's speed hits all alike."""
    in_turns = len(samplers) > 1
    if in_turns and not all(sampler.timer.can_pause for sampler in samplers):
        return [sampler.take_pass() for sampler in samplers]
    unfinished: set[Caller] = set(samplers)
    running = {sampler: sampler.passing(unfinished, in_turns=in_turns) for sampler in samplers}
    found: dict[Sampler, Pass] = {}
    while running:
        for sampler in list(running):
            try:
                next(running[sampler])
            except StopIteration as end:
                found[sampler] = end.value
                del running[sampler]
    return [found[sampler] for sampler in samplers]


class Sampler(Caller):
    def __init__(self, timer: Timer, plan: Plan, observer: Observer | None = None) -> None:
        super().__init__(timer, plan, observer)
        self._warmup_calls = 0
        self._warmup_notes: list[Note] = []
        self._timed_calls: int | None = None
        self._turn_s = 0.0

    @property
    def calls(self) -> Calls:
        """``timed`` are the calls behind the first pass. Discarded samples, counting and confirming are ``other``."""
        timed = self._timed_calls or 0
        subject, batch = self.timer.subject, self.plan.batch
        other = subject.calls - self._warmup_calls - timed
        return Calls(self._warmup_calls * batch, timed * batch, other * batch + subject.counted_calls)

    def warm_up(self, *, wake: bool = True) -> None:
        timer = self.timer
        window_s = limits.WINDOW_S if timer.includes_host else limits.DEVICE_WINDOW_S
        rule = limits.Warmup(self.plan.timing.warmup_ms, self.plan.timing.warmup_iters, window_s)
        began = None
        timer.subject.is_warm = False
        while not timer.lockstep.all(rule.done):
            with contextlib.nullcontext() if timer.subject.calls else tracers.back_on():
                seconds = self.untimed_call("warmup")
            if began is None:
                if wake:
                    timer.device.wake()  # The device may idle through a long compile in the first call.
                timer.subject.settle()
                began = clock.now()
            if not rule.done:
                rule.add(seconds, clock.now() - began)
        timer.subject.is_warm = True
        self._warmup_calls = timer.subject.calls
        if rule.cut_short:
            text = f"warmup ended at its {limits.WARMUP_CAP_S:g} s cap before timings were steady; set warmup_iters"
            self._warmup_notes.append(note("warmup-cut-short", text))
        if timer.includes_host and tracers.is_any_left():
            text = "a debugger or a profiler could not be switched off, and slows Python; run without it"
            self._warmup_notes.append(note("tracer", text))

    def take_pass(self) -> Pass:
        return take_passes([self])[0]

    def passing(self, unfinished: set[Caller], *, in_turns: bool) -> Generator[None, None, Pass]:
        """Yields when it is another's turn."""
        timer = self.timer
        conditions = timer.device.conditions()
        collector = Collector(self, "timed" if self._timed_calls is None else "other", in_turns=in_turns)
        yield from collector.collect(unfinished)
        own = collector.finish()
        if self._timed_calls is None:
            self._timed_calls = collector.timed_calls
        samples, reading, ranks = timer.lockstep.slowest(own, collector.surroundings.reading(own))
        with self.aside():
            notes = [*self._warmup_notes, *timer.notes(reading.median_s), *conditions, *timer.device.conditions()]
        notes += self.about_compiling()
        if not timer.includes_host:
            notes += drift(own)
        by_code = {each.code: each for each in notes}
        return Pass(samples, reading, tuple(timer.lockstep.notes(by_code.values())), ranks)

    def turn(self) -> float:
        return stats.median(self.turn_samples())

    def turn_samples(self) -> list[float]:
        """One short turn of a race: a call to refill the caches, then a few samples."""
        timer = self.timer
        room = limits.Sampling(None, self.plan.timing.max_iters, 0).room(0)
        timer.device.shake()
        self.observer.stand_back()
        timer.begin(room)
        samples: list[float] = []
        began = clock.now()
        while not samples or not timer.lockstep.any(self._is_turn_over(len(samples), clock.now() - began)):
            sample = self.sample(Step("other", is_sample=True), room)
            if sample.seconds is not None:
                samples.append(sample.seconds)
        samples = timer.end(samples)
        samples = samples[1:] or samples
        self._turn_s = timer.lockstep.most(stats.median(samples))
        return [seconds / self.plan.batch for seconds in samples]

    def _is_turn_over(self, taken: int, elapsed_s: float) -> bool:
        if self._turn_s > limits.SLOW_CALL_S:
            return True
        if self._turn_s > limits.LONG_CALL_S:
            return taken >= 2
        return taken >= MOST_IN_TURN or (taken >= FEWEST_IN_TURN and elapsed_s >= TURN_S)
