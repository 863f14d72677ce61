"""The checks around one call of the ``gpuperf`` fixture: before anything is timed, and after."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..checks.reference import Reference, Tolerances
from ..checks.shared import Shared
from ..checks.values import Values
from ..records import Measurement
from ..timing.subject import Subject
from . import options
from .request import Request, call_once, making_calls, submit
from .target.values import VALUES

__tracebackhide__ = True


def run(
    forwards: list[Request],
    backwards: list[Request],
    reference: Callable[..., Any] | None,
    rtol: float | None,
    atol: float | None,
    *,
    shares_inputs: bool,
) -> list[Measurement[Any]]:
    """Returns the measurement of each forward pass, with that of its backward pass inside."""
    requests = forwards + backwards
    item = requests[0].item
    tolerances = Tolerances(rtol, atol)
    has_values = VALUES not in item.stash
    if options.is_on(item.config) and has_values:
        for request in requests:
            request.subject.onlooker = request.checks = Values(request.subject, str(item.path), tolerances)
    with making_calls(requests):
        shared = _first_calls(requests, reference, tolerances) if shares_inputs and has_values else None
        found = submit(*forwards) + (submit(*backwards) if backwards else [])
    if shared and len(requests) > 1:
        shared.hand_to(None)
    for at, request in enumerate(requests):
        result = request.checks.first_result() if request.checks else request.subject.result
        found[at] = replace(found[at], result=result)
    for at, backward in enumerate(found[len(forwards) :]):
        found[at] = replace(found[at], backward=backward)
    return found[: len(forwards)]


def _first_calls(requests: list[Request], function: Callable[..., Any] | None, tolerances: Tolerances) -> Shared:
    """Call each once on the inputs as they were given, and hold it to the reference. Every wrong one is named."""
    test_file = str(requests[0].item.path)
    shared = Shared([request.subject for request in requests], test_file)
    wrong = []
    for request in requests:
        if function is None or request.subject.function is function:
            call_once(request)
        else:
            reference = Reference(function, tolerances, test_file, request.name or "the function")
            try:
                reference.check(request.subject)
            except AssertionError as error:
                if not str(error).startswith("gpuperf: "):  # It is the function's own.
                    raise
                wrong.append(str(error))
            if request.checks:
                request.checks.check_again = functools.partial(_check_again, reference, shared, request.subject)
        shared.called(request.subject, is_last=len(requests) == 1)
        request.subject.settle()
    if wrong:
        raise AssertionError("\n\n".join(wrong))
    return shared


def _check_again(reference: Reference, shared: Shared, subject: Subject) -> None:
    shared.hand_to(None)
    reference.check(subject, " after the timed calls, though not before")
