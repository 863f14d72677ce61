"""One call of a fixture, on its way to whoever measures it."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

import pytest

from ..checks.rules import Rules
from ..records import Contest, Measurement, Note
from ..settings import Layer, Settings, Timing
from ..timing.subject import Subject
from . import options, selection

__tracebackhide__ = True

if TYPE_CHECKING:
    from ..checks.shared import Shared
    from ..checks.values import Values
    from ..devices.cpu import Device
    from ..timing.methods import Plan


@dataclass(eq=False)
class Request:
    item: pytest.Item
    subject: Subject
    name: str | None = None
    flops: float | Literal["auto"] | None = None
    nbytes: float | None = None
    settings: Layer = field(default_factory=dict)
    versus: Subject | None = None
    min_speedup: float | None = None
    rules: Rules = field(default_factory=Rules)
    checks: Values | None = None
    shared: Shared | None = None
    check_again: Callable[[], list[Note]] | None = None
    """Holds it to its reference and its ``versus``, after the calls that are timed or counted."""
    metrics: Mapping[str, Any] = field(default_factory=dict)
    contest: Contest | None = None

    @property
    def id(self) -> str:
        nodeid = selection.plain_id(self.item.config, self.item.nodeid)
        return nodeid if self.name is None else f"{nodeid}::{selection.public(self.item.config, self.name)}"

    def resolved(self, marked: Settings) -> Settings:
        return marked.overlay(self.settings)

    def plan(self, timing: Timing, device: Device) -> Plan:
        return selection.plan(self.item.config, timing, device)

    @property
    def plain_calls(self) -> int:
        """How often a run without the plugin calls it."""
        return 1

    def generators(self) -> list[Any]:
        """Of random numbers: those that its calls can be seen to reach, and those of the test and its module."""
        from ..checks import dice, state

        others = [Subject(each) for each in (self.subject.setup, self.versus and self.versus.function) if each]
        reached = [value for each in (self.subject, *others) for value in state.of(each, state.own_file(each))]
        of_the_test = {
            **getattr(getattr(self.item, "module", None), "__dict__", {}),
            **getattr(self.item, "funcargs", {}),
        }
        return list(filter(dice.is_generator, (*reached, *of_the_test.values())))

    def notes(self) -> tuple[Note, ...]:
        """What there is to say of the function, once it has been called."""
        return ()

    def finish(self) -> None:
        """Make any last calls, once the verdict is in."""


def unique_name(item: pytest.Item, wanted: str | None) -> str | None:
    """Two fixtures of one test may want the same name, and a file cannot hold an id twice."""
    taken = item.stash[selection.NAMES]
    name = next(each for each in itertools.chain([wanted], map(str, itertools.count(2))) if each not in taken)
    taken.add(name)
    return name


class Measurer(Protocol):
    def measure(self, requests: Sequence[Request]) -> list[Measurement[Any]]:
        """Several are timed in turns."""


MEASURER = pytest.StashKey[Measurer]()
"""Absent while the plugin is off."""


def call_once(request: Request) -> Measurement[Any]:
    if not request.subject.calls:
        request.subject.prepare()
        request.subject.call()
    return Measurement(request.subject.result)


IN_STEP = pytest.StashKey[Callable[[Sequence[Request]], contextlib.AbstractContextManager[None]]]()


@contextlib.contextmanager
def making_calls(requests: Sequence[Request]) -> Iterator[None]:
    """Around all of their calls, which other ranks may have to match."""
    in_step = requests[0].item.config.stash.get(IN_STEP, None)
    with options.as_failure(), in_step(requests) if in_step else contextlib.nullcontext():
        yield


def submit(*requests: Request) -> list[Measurement[Any]]:
    measurer = requests[0].item.config.stash.get(MEASURER, None)
    with making_calls(requests):
        return list(map(call_once, requests)) if measurer is None else measurer.measure(requests)
