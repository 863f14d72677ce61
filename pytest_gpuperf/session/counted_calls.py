"""The calls that are made in order to count a function's work, in the test run and in helpers alike."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from ..checks import dice
from ..counting.counter import Call, Counter, typical
from ..counting.sources import Sources
from ..devices.cpu import Device
from ..devices.targets import library
from ..errors import GpuperfError, first_line
from ..gate import weights
from ..timing import compiled
from ..timing.subject import Subject
from ..work import Work
from .request import Request
from .target import calls as on_target

__tracebackhide__ = True
Enough = Callable[[list[Call]], bool]
MOST = 8
MOST_COMPILING = 12
"""Calls in a row. By then a function that compiles on every call has hit its limit."""
BUDGET = 1_000_000
"""Weighted work, with that of counting it, after which calls that all agree are enough."""
BUDGET_BESIDE_A_TIME = 40_000
COST_OF_COUNTING = {"operators": 40, "views": 20, "python_calls": 3}


def counter_for(project: Sources, device: Device) -> Counter:
    return Counter(project, device.torch.type, library.reads if device.target else None)


def take(
    request: Request, device: Device, counter: Counter, is_enough: Enough = lambda calls: False, budget: int = BUDGET
) -> Work:
    """The function must have been called. Calls that agree and that ``is_enough`` accepts end it early."""
    subject = request.subject
    with _own_dice(request) as chance, _as_our_error(subject):
        count = functools.partial(_count, subject, counter, chance, is_enough, budget)
        if device.target:
            return on_target.take(request, device, counter, functools.partial(_warm, subject, chance), count)
        if compiled.graphs() and subject.calls == 1:  # A CUDA graph is recorded in the second call.
            _warm(subject, chance)
        return count()


def _count(subject: Subject, counter: Counter, chance: dice.Dice, is_enough: Enough, budget: int) -> Work:
    lockstep = subject.lockstep
    calls: list[Call] = []
    lockstep.before_sample()
    while not calls or not lockstep.all(_is_over(calls, is_enough, budget)):
        chance.seed(len(calls))
        calls.append(counter.count(subject.for_counting))
        # Nothing is compiled in a call that is counted, so one that ran eagerly may only have been due for that.
        may_be_due = calls[-1].work.of("eager") and subject.counted_calls < MOST + MOST_COMPILING
        if lockstep.any(may_be_due) and _warm(subject, chance):
            calls.clear()
    return typical(calls)


def _is_over(calls: list[Call], is_enough: Enough, budget: int) -> bool:
    if len(calls) >= MOST:
        return True
    if not all(calls[0].is_like(each) for each in calls):
        return False
    work = calls[0].work
    cost = weights.weigh(work) + sum(each * work.of(name) for name, each in COST_OF_COUNTING.items())
    return is_enough(calls) or (len(calls) > 1 and len(calls) * cost >= budget)


def _warm(subject: Subject, chance: dice.Dice) -> bool:
    """Call it until a call compiles nothing. Says whether any did."""
    for made in range(MOST_COMPILING):
        graphs = compiled.graphs()
        chance.seed(made)
        subject.for_counting()()
        if not subject.lockstep.any(compiled.graphs() > graphs):
            return made > 0
    return True


@contextlib.contextmanager
def _own_dice(request: Request) -> Iterator[dice.Dice]:
    """These calls draw the same numbers in every run, and leave every stream where it was."""
    request.subject.settle()
    chance = dice.Dice(request.generators())
    try:
        yield chance
    finally:
        chance.put_back()


@contextlib.contextmanager
def _as_our_error(subject: Subject) -> Iterator[None]:
    """The test has not asked for these calls. But ranks in step can only be released by the error itself."""
    try:
        yield
    except Exception as error:
        if subject.lockstep.active or isinstance(error, GpuperfError):
            raise
        raise GpuperfError(f"a call made to count it raised {type(error).__name__}: {first_line(error)}") from None
