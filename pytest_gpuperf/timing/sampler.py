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
from . import across, compiled, limits
from .disturbances import CpuShare, Probes, drift, traced
from .fallback import Fallback
from .methods import Plan, choose
from .observer import Observer, Phase, Step
from .subject import Subject
from .timers.base import Sample, Timer
from .timers.wall import WallTimer

__tracebackhide__ = True
SLEEPING_SHARE = 0.25
"""A function that computes for less of its time than this is not probed."""
SHAKE_EVERY_S = 0.005
SHAKE_AFTER = 6
"""Samples. The first call after a shake finds cold memory, and such calls must stay well clear of the median."""
TURN_S = 1e-3
LONG_CALL_S = 1.5e-3
"""Above this a turn is one sample after the refilling call."""
SLOW_CALL_S = 0.05
"""Above this the caches do not matter, and a turn is a single call."""
SLICE_S, FEWEST_IN_SLICE, FEWEST_SLICES = 0.002, 3, 4
"""Passes that are taken together change places this often."""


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
    unfinished, found = set(samplers), dict[Sampler, Pass]()
    running = {sampler: sampler.passing(unfinished, is_alone=len(samplers) == 1) for sampler in samplers}
    while running:
        for sampler in list(running):
            try:
                next(running[sampler])
            except StopIteration as end:
                found[sampler] = end.value
                del running[sampler]
    return [found[sampler] for sampler in samplers]


class Sampler:
    def __init__(self, timer: Timer, plan: Plan, observer: Observer | None = None) -> None:
        self.timer, self.plan, self._timing = timer, plan, plan.timing
        self._observer, self._lockstep = observer or Observer(), timer.lockstep
        self._subject, self._device = timer.subject, timer.device
        self._warmup_calls = 0
        self._timed_calls: int | None = None
        self._notes: list[Note] = []
        self._turn_s = 0.0
        self._recompiles, self._fallback = 0, Fallback(timer.subject)

    @property
    def calls(self) -> Calls:
        """``timed`` are the calls behind the first pass. Discarded samples and confirmation are ``other``."""
        timed = self._timed_calls or 0
        counts = (self._warmup_calls, timed, self._subject.calls - self._warmup_calls - timed)
        return Calls(*(count * self.plan.batch for count in counts))

    def _untimed_call(self, phase: Phase) -> float:
        def call() -> None:
            step.device_s, step.host_s = self.timer.warm_call(), self.timer.returned_after_s

        may_watch = self._subject.calls or self._timing.warmup_iters == 1  # A first call may compile, which is slow.
        with self._observer.step(step := Step(phase, is_sample=False)):
            if may_watch and self._fallback.is_possible:
                self._fallback.watch(call)
            else:
                call()
        return step.device_s or 0.0

    def sample(self, step: Step, room: int) -> Sample:
        if not (room := self._lockstep.least(self._observer.room(room))):
            self._untimed_call("other")
            return Sample(None, 0)
        self._subject.take_turn()
        self._lockstep.before_sample()
        launches, graphs, is_first = len(self.timer.host_times), compiled.graphs(), not self._subject.calls
        with self._observer.step(step):
            sample = self.timer.watched_sample(room)
        if is_first and sample.seconds and self.plan.method == "wall" and self._lockstep.waited_s:
            sample = sample._replace(seconds=max(sample.seconds - self._lockstep.waited_s, clock.resolution))
        self._recompiles += 0 if is_first else compiled.graphs() - graphs
        if sample.seconds is None:
            step.phase = "other"
        else:
            step.device_s = sample.seconds
            if len(self.timer.host_times) > launches:
                step.host_s = self.timer.host_times[-1]
            elif not self._device.asynchronous:
                step.host_s = sample.seconds
        return sample

    def aside(self) -> contextlib.AbstractContextManager[object]:
        """For calls that are neither warmup nor samples."""
        return self._observer.step(Step("other", is_sample=False))

    def warm_up(self, *, wake: bool = True) -> None:
        window_s = limits.WINDOW_S if self.timer.includes_host else limits.DEVICE_WINDOW_S
        rule, began = limits.Warmup(self._timing.warmup_ms, self._timing.warmup_iters, window_s), None
        while not self._lockstep.all(rule.done):
            seconds = self._untimed_call("warmup")
            if began is None:
                if wake:
                    self._device.wake()  # The device may idle through a long compile in the first call.
                self._subject.settle()
                began = clock.now()
            if not rule.done:
                rule.add(seconds, clock.now() - began)
        self._warmup_calls = self._subject.calls
        if rule.cut_short:
            text = f"warmup ended at its {limits.WARMUP_CAP_S:g} s cap before timings were steady; set warmup_iters"
            self._notes.append(note("warmup-cut-short", text))
        if traced():
            text = "a tracer (coverage or a debugger) is running, and distorts host timings"
            self._notes.append(note("tracer", text))

    def take_pass(self) -> Pass:
        return take_passes([self])[0]

    def passing(self, unfinished: set[Sampler], *, is_alone: bool) -> Generator[None, None, Pass]:
        """Yields when it is another's turn. It samples on until ``unfinished`` is empty, unless it has a cap."""
        conditions = self._device.conditions()
        probes, share = Probes(self.timer), CpuShare()
        takes_turns = self.timer.can_pause and not is_alone
        samples, timed = yield from self._take_samples(probes, share, unfinished if takes_turns else None)
        unfinished.discard(self)
        probes.take_if_due()
        if self._timed_calls is None:
            self._timed_calls = timed
        reading = stats.summarise(samples, probes.readings(), None if self._device.asynchronous else share.value())
        kept, reading, ranks = across.slowest(self._lockstep, samples, reading)
        with self.aside():
            notes = [*self._notes, *self.timer.notes(reading.median_s), *conditions, *self._device.conditions()]
        notes += self._about_compiling()
        notes += drift(samples) if not self.timer.includes_host else []
        return Pass(kept, reading, tuple(across.notes(self._lockstep, {n.code: n for n in notes}.values())), ranks)

    def _about_compiling(self) -> Iterator[Note]:
        if self._recompiles:
            yield note(
                "recompiled", "torch.compile compiled again while it was sampled; TORCH_LOGS=recompiles says why"
            )
        if self._timing.max_iters is None and not self.plan.exact and self._lockstep.any(self._fallback.is_possible):
            self._untimed_call("other")
        yield from self._fallback.notes()

    def turn(self) -> float:
        return stats.median(self.turn_samples())

    def turn_samples(self) -> list[float]:
        """One short turn of a race: a call to refill the caches, then a few samples."""
        samples: list[float] = []
        room, slow = limits.Sampling(None, self._timing.max_iters, 0).room(0), self._turn_s > SLOW_CALL_S
        self._device.shake()
        self._observer.stand_back()
        self.timer.begin(room)
        began = clock.now()
        while not samples or self._lockstep.all(
            not slow and len(samples) < 20 and (len(samples) < 4 or clock.now() - began < TURN_S)
        ):
            if (seconds := self.sample(Step("other", is_sample=True), room).seconds) is not None:
                samples.append(seconds)
            if self._turn_s > LONG_CALL_S and len(samples) == 2:
                break
        samples = self.timer.end(samples)
        samples = samples[1:] or samples
        self._turn_s = self._lockstep.most(stats.median(samples))
        return [seconds / self.plan.batch for seconds in samples]

    def _take_samples(
        self, probes: Probes, share: CpuShare, unfinished: set[Sampler] | None
    ) -> Generator[None, None, tuple[list[float], int]]:
        timing, least, agreed, was_done = self._timing, self.plan.least, self._lockstep, False
        usual_s = limits.DEFAULT_MAX_S if unfinished is None else limits.IN_TURNS_MAX_S
        rule = limits.Sampling(timing.max_ms, timing.max_iters, timing.tolerance, least, usual_s)
        samples: list[float] = []
        steps: list[Step] = []
        with self.aside():
            self._subject.take_turn()
            spent, timed = 0, self.timer.begin(rule.room(0))
        began = clock.now()
        shaken, shake_due, sliced, slice_due = 0, began + SHAKE_EVERY_S, 0, began + SLICE_S
        while True:
            is_full, elapsed = len(samples) >= max(self.timer.max_samples, least), clock.now() - began
            is_done = is_full or rule.done(samples, spent, elapsed, on_device=not self.timer.includes_host) or was_done
            was_done = is_done and agreed.active  # It may have to wait for other ranks.
            if agreed.all(is_done):
                (unfinished or set()).discard(self)
                if not unfinished or agreed.any(is_full or rule.is_at_given_cap(spent, elapsed)):
                    break
            if unfinished and agreed.any(self._is_slice_over(samples[sliced:], slice_due)):
                paused = clock.now()
                yield
                if not unfinished:
                    break
                if not agreed.any(self.timer.cold or timing.max_iters or samples[-1] > SLOW_CALL_S):
                    self._untimed_call("other")  # The others have emptied the caches.
                began, sliced, slice_due = began + clock.now() - paused, len(samples), clock.now() + SLICE_S
            if self._subject.onlooker and self._timed_calls is None:  # The checks are spared a call of their own.
                is_last = timing.max_iters and spent + rule.room(spent) >= timing.max_iters
                is_long = unfinished is None and len(samples) >= least and samples[-1] > LONG_CALL_S
                is_last = is_last or (is_long and rule.capped(len(samples) + 1, 0, elapsed + samples[-1]))
                self._subject.kept = [] if is_last else None
            if not samples and rule.capped(0, spent, clock.now() - began):
                self._observer.stand_back()
            before, step = self._subject.calls, Step("timed" if self._timed_calls is None else "other", is_sample=True)
            with share.watching():
                sample = self.sample(step, rule.room(spent))
            if sample.seconds is not None:
                samples.append(sample.seconds)
                steps.append(step)
                spent += sample.calls
                timed += self._subject.calls - before
            elif not sample.calls:
                spent += 1  # The observer's untimed call stands where a sample would have.
            if len(samples) >= shaken + SHAKE_AFTER and clock.now() >= shake_due:
                self._device.shake()
                shaken, shake_due = len(samples), clock.now() + SHAKE_EVERY_S
            # torch's threads spin on after a probe, which would make a sleeping function look busy.
            if self._device.asynchronous or share.of_thread() >= SLEEPING_SHARE:
                probes.take_if_due()
        final = [seconds / self.plan.batch for seconds in self.timer.end(samples)]
        for step, seconds in zip(steps, final if len(final) == len(steps) else [None] * len(steps), strict=True):
            step.device_s = seconds
        return [stats.rounded(seconds, 6) for seconds in final], timed - (len(samples) - len(final))

    def _is_slice_over(self, samples: Sequence[float], due: float) -> bool:
        if self._timing.max_iters and len(samples) >= max(1, min(self._timing.max_iters, 12) // FEWEST_SLICES):
            return True
        return bool(samples) and clock.now() >= due and (len(samples) >= FEWEST_IN_SLICE or samples[-1] > LONG_CALL_S)
