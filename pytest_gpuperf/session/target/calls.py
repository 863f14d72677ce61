"""The calls that a target adds to those that are counted."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch

from ...counting import launched
from ...counting.counter import Counter, undisturbed
from ...counting.sources import OTHER_THREADS
from ...devices.cpu import Device
from ...devices.targets import library, tuning
from ...devices.targets.answers import ANSWERS
from ...timing.subject import Subject
from ...work import Work
from ..request import Request
from .values import VALUES

__tracebackhide__ = True
MOST_PLAIN = 5
"""Calls that are made for two in a row to agree. CUDA graphs can take a few to be recorded."""


class _Plain(NamedTuple):
    """A call that nothing has watched, as on a card."""

    log: list[str]
    peak_bytes: int | None
    reads: int
    tuners: list[object]


def take(
    request: Request, device: Device, counter: Counter, warm: Callable[[], object], count: Callable[[], Work]
) -> Work:
    subject, values = request.subject, request.item.stash[VALUES]
    first_reads = values.reads_in_this_statement()
    subject.on_turn = ANSWERS.next_call
    warm()
    plain = _settled(subject, device)
    work = launched.added(count(), plain.log, _trials(subject, plain.tuners), plain.peak_bytes)
    if work.of("guesses"):
        return replace(work, otherwise=_the_other_way(subject, counter, work))
    has_kept_a_value = first_reads > plain.reads
    if has_kept_a_value or (plain.reads and OTHER_THREADS in work.unseen) or values.may_shape_this_statement():
        return replace(work, counts=dict(sorted({**work.counts, "guesses": 1}.items())))
    return work


def _settled(subject: Subject, device: Device) -> _Plain:
    last = _plain(subject, device)
    for _ in range(MOST_PLAIN - 1):
        before, last = last, _plain(subject, device)
        if before == last:
            break
    return last


def _plain(subject: Subject, device: Device) -> _Plain:
    call = subject.for_counting()
    reads = ANSWERS.reads()
    with undisturbed(), tuning.noting_tuners() as tuners, library.logged() as log:
        level = device.reset_peak()
        call()
    is_known = level is not None and torch.cuda.get_allocator_backend() == "native"
    return _Plain(log, max(0, device.peak() - (level or 0)) if is_known else None, ANSWERS.reads() - reads, tuners)


def _trials(subject: Subject, tuners: list[object]) -> list[str]:
    """The log of a call in which they try every candidate."""
    if not tuners:
        return []
    call = subject.for_counting()
    for tuner in tuners:
        tuning.forget(tuner)
    with library.logged() as log:
        call()
    return log


def _the_other_way(subject: Subject, counter: Counter, work: Work) -> dict[str, int] | None:
    """With true for each branch on a value. The function may not be able to go that way."""
    with contextlib.suppress(Exception), ANSWERS.the_other_way():
        other = counter.count(subject.for_counting).work
        unseen = {name: work.of(name) for name in launched.TOTALS if work.of(name)}  # These are taken to be the same.
        return unseen | dict(other.counts) if ANSWERS.branches else None
    return None
