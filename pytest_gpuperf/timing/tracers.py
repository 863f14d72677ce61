"""Switching coverage, debuggers and profilers off while a function is timed. They can slow Python tenfold.

Coverage keeps a stack of frames, so each of these must be a plain ``with``, which is left at the depth it was entered.
"""

import contextlib
import sys
import threading
from collections.abc import Iterator
from typing import Any

_NONE = (None, None, None, None)
_set_aside: list[tuple[Any, ...]] = []


def _current() -> tuple[Any, ...]:
    profile = sys.getprofile()
    # cProfile's cannot be set again from Python, so it stays.
    return sys.gettrace(), profile if callable(profile) else None, threading.gettrace(), threading.getprofile()


@contextlib.contextmanager
def _replaced(wanted: tuple[Any, ...]) -> Iterator[None]:
    setters = (sys.settrace, sys.setprofile, threading.settrace, threading.setprofile)
    changes = [each for each in zip(setters, _current(), wanted, strict=True) if each[1] is not each[2]]
    for put, _, new in changes:
        put(new)
    try:
        yield
    finally:
        for put, old, _ in changes:
            put(old)


@contextlib.contextmanager
def off() -> Iterator[None]:
    _set_aside.append(_current())
    try:
        with _replaced(_NONE):
            yield
    finally:
        _set_aside.pop()


def back_on() -> contextlib.AbstractContextManager[None]:
    """For a call that is not timed, so that coverage sees the function and a breakpoint in it is hit."""
    return _replaced(_set_aside[-1] if _set_aside else _current())


def is_any_left() -> bool:
    """Coverage through ``sys.monitoring`` lets go of each line once it has run, so it costs nothing."""
    monitoring = getattr(sys, "monitoring", None)
    tools = (monitoring.DEBUGGER_ID, monitoring.PROFILER_ID) if monitoring else ()
    return bool(sys.gettrace() or sys.getprofile() or any(monitoring and monitoring.get_tool(each) for each in tools))
