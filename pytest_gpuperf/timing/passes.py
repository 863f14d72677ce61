"""Collecting the samples of one pass, alone or in slices by turns with other passes."""

from collections.abc import Iterator

from .. import clock, stats
from . import limits
from .calls import Caller
from .disturbances import Surroundings
from .observer import Phase, Step

__tracebackhide__ = True
SLICE_S = 0.002
"""Passes that are taken together change places this often."""
FEWEST_IN_SLICE = 3
MOST_IN_CAPPED_SLICE = 3
FEWEST_SLICES = 4


class Collector:
    def __init__(self, caller: Caller, phase: Phase, *, in_turns: bool) -> None:
        self._caller = caller
        self._timer = caller.timer
        self._phase = phase
        self._in_turns = in_turns
        timing = caller.plan.timing
        usual_s = limits.IN_TURNS_MAX_S if in_turns else limits.DEFAULT_MAX_S
        self._rule = limits.Sampling(timing.max_ms, timing.max_iters, timing.tolerance, caller.plan.least, usual_s)
        self._samples: list[float] = []
        self._steps: list[Step] = []
        self._spent = 0
        """The calls that count against ``max_iters``."""
        self._has_enough = False
        with caller.aside():
            self._timer.subject.take_turn()
            self.timed_calls = self._timer.begin(self._rule.room(0))
        self.surroundings = Surroundings(self._timer, caller.created_at)
        self._began = self._slice_began = clock.now()
        self._before_slice = 0
        """How many samples it had when this slice began."""

    def collect(self, unfinished: set[Caller]) -> Iterator[None]:
        """Yields when it is another's turn. It samples on until ``unfinished`` is empty, unless it has a cap."""
        while not self._is_over(unfinished):
            if self._in_turns and self._timer.lockstep.any(self._is_slice_over()):
                paused_at = clock.now()
                yield
                if not unfinished:
                    return
                self._resume(paused_at)
            self._add_sample()

    def finish(self) -> list[float]:
        """The time of one of the user's calls in each sample, in the order taken."""
        final = [seconds / self._caller.plan.batch for seconds in self._timer.end(self._samples)]
        lost = len(self._samples) - len(final)
        self.timed_calls -= lost
        for at, step in enumerate(self._steps):
            step.device_s = None if lost else final[at]
        return [stats.rounded(seconds, 6) for seconds in final]

    def _elapsed_s(self) -> float:
        return clock.now() - self._began

    def _is_over(self, unfinished: set[Caller]) -> bool:
        timer, rule = self._timer, self._rule
        elapsed_s = self._elapsed_s()
        is_full = len(self._samples) >= max(timer.max_samples, rule.least)
        if is_full or rule.done(self._samples, self._spent, elapsed_s, on_device=not timer.includes_host):
            self._has_enough = True
        if not timer.lockstep.all(self._has_enough):
            return False
        unfinished.discard(self._caller)
        return not unfinished or timer.lockstep.any(is_full or rule.is_at_given_cap(self._spent, elapsed_s))

    def _is_slice_over(self) -> bool:
        count = len(self._samples) - self._before_slice
        if not count:
            return False
        if self._rule.max_iters and count >= min(self._rule.max_iters // FEWEST_SLICES, MOST_IN_CAPPED_SLICE):
            return True
        is_due = clock.now() >= self._slice_began + SLICE_S
        return is_due and (count >= FEWEST_IN_SLICE or self._samples[-1] > limits.LONG_CALL_S)

    def _resume(self, paused_at: float) -> None:
        timer = self._timer
        if not timer.lockstep.any(timer.cold or self._rule.max_iters or self._samples[-1] > limits.SLOW_CALL_S):
            self._caller.untimed_call()  # The others have emptied the caches.
        self._slice_began = clock.now()
        self._began += self._slice_began - paused_at
        self._before_slice = len(self._samples)

    def _is_next_the_last(self) -> bool:
        rule, samples = self._rule, self._samples
        if rule.max_iters and self._spent + rule.room(self._spent) >= rule.max_iters:
            return True
        if self._in_turns or len(samples) < rule.least or samples[-1] <= limits.LONG_CALL_S:
            return False
        return rule.capped(len(samples) + 1, 0, self._elapsed_s() + samples[-1])

    def _add_sample(self) -> None:
        subject = self._timer.subject
        if subject.onlooker and self._phase == "timed":  # The checks are spared a call of their own.
            subject.kept = [] if self._is_next_the_last() else None
        if not self._samples and self._rule.capped(0, self._spent, self._elapsed_s()):
            self._caller.observer.stand_back()
        before = subject.calls
        step = Step(self._phase, is_sample=True)
        with self.surroundings.watching():
            sample = self._caller.sample(step, self._rule.room(self._spent))
        if sample.seconds is not None:
            self._samples.append(sample.seconds)
            self._steps.append(step)
            self._spent += sample.calls
            self.timed_calls += subject.calls - before
        elif not sample.calls:
            self._spent += 1  # The observer's untimed call stands where a sample would have.
        self.surroundings.between_samples(len(self._samples))
