"""A call of the ``benchmark`` fixture as a request: its limits, its own timer, and its last call."""

from __future__ import annotations

import contextlib
import cProfile
import io
import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from ... import clock
from ...notes import note
from ...records import Note
from ...settings import TUNABLEOP, Given, Settings, Timing
from ...timing.subject import NOT_RUN
from ..request import Request
from .subjects import Plain, Rounds

__tracebackhide__ = True

if TYPE_CHECKING:
    from ...devices.cpu import Device
    from ...timing.methods import Plan

MAX_CALIBRATION_S = 0.05


@dataclass(eq=False, kw_only=True)
class BenchmarkRequest(Request):
    subject: Plain
    fixture: Any
    rounds: int
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Settings that hold where no source gives them."""
    untraced: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    profile: cProfile.Profile = field(default_factory=cProfile.Profile)

    def resolved(self, marked: Settings) -> Settings:
        settings = super().resolved(marked)
        taken = TUNABLEOP if (settings.warmup_ms, settings.warmup_iters) != (None, None) else ()
        defaults = {"method": "wall", **self.defaults}
        unset = [name for name in defaults if name not in taken and getattr(settings, name) in (None, "auto")]
        return settings.overlay({name: Given(defaults[name], "pytest-benchmark") for name in unset})

    def plan(self, timing: Timing, device: Device) -> Plan:
        from ...timing import methods

        own = self.fixture._timer
        pedantic = isinstance(self.subject, Rounds)
        if clock.is_perf_counter(own):
            plan = super().plan(timing, device)
        else:
            name = getattr(own, "__name__", type(own).__name__)
            timer = _timer(own, 0 if pedantic or self.subject.lockstep.in_group else self.fixture._min_time)
            plan = methods.choose(replace(timing, method=f"timer:{name}"), device, lambda _: timer)
        return replace(plan, least=self.rounds, exact=pedantic, batch=self.subject.iterations)

    @property
    def plain_calls(self) -> int:
        """Those of ``pedantic`` are fixed."""
        return sum(self.settings[name].value for name in ("warmup_iters", "max_iters")) if self.settings else 1

    def notes(self) -> tuple[Note, ...]:
        result = self.subject.result
        advice = "time a function that runs it to the end"
        kind = type(result).__name__
        if isinstance(result, NOT_RUN) and result.__name__ != "<genexpr>":
            return (note("never-ran", f"the function returned a {kind}, whose body never ran; {advice}"),)
        if isinstance(result, (Iterator, AsyncIterator, Awaitable)) and not isinstance(result, io.IOBase):
            return (note("lazy-result", f"the function returned a lazy {kind}, whose work is not timed; {advice}"),)
        return ()

    def finish(self) -> None:
        """As without the flag, the result is that of the last call."""
        self.untraced.close()
        if self.fixture.cprofile or not isinstance(self.subject, Rounds):
            self.subject.prepare()
            with self.profile if self.fixture.cprofile else contextlib.nullcontext():
                self.subject.call_for_result()
        self.subject.tear_down()


def _timer(own: Callable[[], float], least_s: float) -> Callable[[Callable[[], None]], float]:
    loops = 1

    def timer(call: Callable[[], None]) -> float:
        nonlocal loops
        while True:
            wall = clock.real_now()
            began = own()
            for _ in itertools.repeat(None, loops):
                call()
            seconds = float(own() - began)
            if seconds >= least_s or not least_s or clock.real_now() - wall > MAX_CALIBRATION_S:
                return max(seconds / loops, 1e-9)
            loops *= 10

    return timer
