"""Making one untimed call or one sample, in view of the observer, and noticing what ``torch.compile`` does in it."""

import contextlib
from collections.abc import Iterator

from .. import clock
from ..notes import note
from ..records import Note
from . import compiled
from .methods import Plan
from .observer import Observer, Phase, Step
from .timers.base import Sample, Timer

__tracebackhide__ = True


class Caller:
    def __init__(self, timer: Timer, plan: Plan, observer: Observer | None = None) -> None:
        self.timer = timer
        self.plan = plan
        self.observer = observer or Observer()
        self.created_at = clock.now()
        self._has_recompiled = False
        self._ran_eagerly: list[str] | None = None
        """None until a call has been profiled."""

    def aside(self) -> contextlib.AbstractContextManager[object]:
        """For calls that are neither warmup nor samples."""
        return self.observer.step(Step("other", is_sample=False))

    def untimed_call(self, phase: Phase = "other") -> float:
        step = Step(phase, is_sample=False)

        def call() -> None:
            step.device_s = self.timer.warm_call()
            step.host_s = self.timer.returned_after_s

        # A first call may compile, which is slow under a profiler.
        may_profile = self.timer.subject.calls or self.plan.timing.warmup_iters == 1
        with self.observer.step(step):
            if may_profile and self._may_run_eagerly():
                self._ran_eagerly = compiled.run_eagerly(call)
            else:
                call()
        return step.device_s or 0.0

    def sample(self, step: Step, room: int) -> Sample:
        """Take one of at most ``room`` calls, and write its times into ``step``."""
        timer = self.timer
        room = timer.lockstep.least(self.observer.room(room))
        if not room:
            self.untimed_call()
            return Sample(None, 0)
        timer.subject.take_turn()
        timer.lockstep.before_sample()
        is_first = not timer.subject.calls
        launches = len(timer.host_times)
        graphs = compiled.graphs()
        with self.observer.step(step):
            sample = timer.watched_sample(room)
        if not is_first and compiled.graphs() > graphs:
            self._has_recompiled = True
        step.device_s = sample.seconds
        if sample.seconds is None:
            step.phase = "other"
        elif len(timer.host_times) > launches:
            step.host_s = timer.host_times[-1]
        elif not timer.device.asynchronous:
            step.host_s = sample.seconds
        return sample

    def _may_run_eagerly(self) -> bool:
        """Dynamo counts only the call that hits its recompile limit. After that, a call has to be profiled."""
        return self._ran_eagerly is None and compiled.limits_hit() > 0

    def about_compiling(self) -> Iterator[Note]:
        if self._has_recompiled:
            text = "torch.compile compiled again while it was sampled; TORCH_LOGS=recompiles says why"
            yield note("recompiled", text)
        may_add_a_call = self.plan.timing.max_iters is None and not self.plan.exact
        if may_add_a_call and self.timer.lockstep.any(self._may_run_eagerly()):
            self.untimed_call()
        if self._ran_eagerly or self.timer.subject.hit_limit:
            name = self._ran_eagerly[0] if self._ran_eagerly else "a function"
            advice = "call torch.compiler.reset() at the start of the test"
            yield note("not-compiled", f"{name} ran eagerly, as torch.compile hit its recompile limit; {advice}")
