"""The checks around one call of the ``gpuperf`` fixture: before anything is timed, and after."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..checks import reference
from ..checks.both import Both, Wrong
from ..checks.shared import Shared
from ..checks.values import Values
from ..records import Measurement, Note
from . import options
from .request import Request, call_once, making_calls, submit
from .target.values import VALUES

__tracebackhide__ = True


def run(
    forwards: list[Request], backwards: list[Request], function: Callable[..., Any] | None, *, shares_inputs: bool
) -> list[Measurement[Any]]:
    """``function`` is the reference. Returns the measurement of each forward pass, with its backward pass's inside."""
    requests = forwards + backwards
    item = requests[0].item
    has_values = VALUES not in item.stash
    if options.is_on(item.config) and has_values:
        for request in requests:
            request.subject.onlooker = request.checks = Values(request.subject, str(item.path))
    with making_calls(requests):
        shared = _first_calls(requests, function) if shares_inputs and has_values else None
        found = submit(*forwards) + (submit(*backwards) if backwards else [])
    if shared and len(requests) > 1:
        shared.hand_to(None)
    for at, request in enumerate(requests):
        result = request.checks.first_result() if request.checks else request.subject.result
        found[at] = replace(found[at], result=result)
    for at, backward in enumerate(found[len(forwards) :]):
        found[at] = replace(found[at], backward=backward)
    return found[: len(forwards)]


def _first_calls(requests: list[Request], function: Callable[..., Any] | None) -> Shared:
    """Call each once on the inputs as they were given, and check it. Every wrong one is named."""
    shared = Shared([request.subject for request in requests], str(requests[0].item.path))
    checks = {request: _checks(request, function) for request in requests}
    wrong = []
    for request, held_to in checks.items():
        request.shared = shared
        if not held_to:
            call_once(request)
        else:
            request.check_again = functools.partial(_check_again, held_to, shared)
            try:
                reference.first(held_to[0])
            except Wrong as error:
                wrong.append(str(error))
        shared.called(request.subject, is_last=len(requests) == 1)
        request.subject.settle()
    if wrong:
        raise AssertionError("\n\n".join(wrong))
    return shared


def _checks(request: Request, function: Callable[..., Any] | None) -> list[Both]:
    """A helper's parent has checked it. With the plugin off there is no speedup, and ``versus`` is not called."""
    config, subject = request.item.config, request.subject
    others = {reference.REFERENCE: function}
    if request.versus and options.is_on(config):
        others[reference.VERSUS] = request.versus.function
    return [
        Both(subject, each, request.rules, str(request.item.path), request.name or "the function", other)
        for other, each in others.items()
        if each is not None and each is not subject.function and options.IN_HELPER not in config.stash
    ]


def _check_again(checks: list[Both], shared: Shared) -> list[Note]:
    notes = []
    for both in checks:
        shared.hand_to(None)
        try:
            notes += reference.again(both)
        except Wrong as error:
            raise AssertionError(str(error)) from None
    return notes
