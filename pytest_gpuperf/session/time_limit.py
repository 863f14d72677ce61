"""Keeping the time that is spent on confirming, or on waiting for the device, out of pytest-timeout's limit."""

import contextlib
import threading
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from .. import clock

_AT_ONCE_S = 1e-3
"""Zero would mean no limit."""


class TimeLimit:
    """A plugin, which follows the timer through pytest-timeout's own hooks."""

    def __init__(self) -> None:
        self._running: tuple[pytest.Item, Any, float] | None = None

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> Generator[None, object, object]:
        self._running = item, settings, clock.real_now() + settings.timeout
        return (yield)

    @pytest.hookimpl(wrapper=True, optionalhook=True)
    def pytest_timeout_cancel_timer(self) -> Generator[None, object, object]:
        self._running = None
        return (yield)

    @contextlib.contextmanager
    def paused(self, most_s: float) -> Iterator[None]:
        """A kernel that hangs for longer than ``most_s`` is still ended."""
        if self._running is None or threading.current_thread() is not threading.main_thread():
            yield
            return
        item, settings, deadline = self._running
        left_s = max(deadline - clock.real_now(), _AT_ONCE_S)
        _restart(item, settings, left_s + most_s)
        try:
            yield
        finally:
            _restart(item, settings, left_s)


def _restart(item: pytest.Item, settings: Any, seconds: float) -> None:
    item.config.hook.pytest_timeout_cancel_timer(item=item)
    item.config.hook.pytest_timeout_set_timer(item=item, settings=settings._replace(timeout=round(seconds, 3)))
