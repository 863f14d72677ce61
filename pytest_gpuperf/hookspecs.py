"""Hooks for ``conftest.py`` files and other plugins. They are called only under ``--gpuperf``."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    import pytest
    import torch

    from .records import Result

hookspec = pluggy.HookspecMarker("pytest")


@hookspec(firstresult=True)
def pytest_gpuperf_timer(
    config: pytest.Config, method: str, device: torch.device
) -> Callable[[Callable[[], None]], float] | None:
    """Return the timer for a ``method`` that is not built in, or None if the name is not yours.

    A timer takes a function of no arguments, calls it, and returns the seconds that one call took.
    """


@hookspec(firstresult=True)
def pytest_gpuperf_device_key(config: pytest.Config, device: torch.device, default: str) -> str | None:
    """Return the name of this device's baseline file, without ``.json``. The ``device_key`` setting overrides it."""


@hookspec
def pytest_gpuperf_result(config: pytest.Config, result: Result) -> None:
    """Called with each final result once its test is over. Under xdist, only on the controller."""
