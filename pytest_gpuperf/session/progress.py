"""Saying what is going on, once a wait has lasted long enough to look like a hang."""

import contextlib
import sys

import pytest

from .. import clock
from ..render.lines import printable

QUIET_S = 8.0


class Progress:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self.begin("")

    def begin(self, name: str) -> None:
        self._name = name
        self._began = clock.real_now()
        self._due = self._began + QUIET_S

    def __call__(self, left_s: float) -> None:
        now = clock.real_now()
        if now >= self._due:
            self._due = now + max(QUIET_S, (now - self._began) / 4)
            times = f"{now - self._began:.0f} s so far; {max(left_s, 0):.0f} s of confirm_budget left"
            announce(self._config, f"confirming {printable(self._name)}, {times}")


def announce(config: pytest.Config, text: str) -> None:
    capture = config.pluginmanager.getplugin("capturemanager")
    with capture.global_and_fixture_disabled() if capture else contextlib.nullcontext():
        print(f"\ngpuperf: {text}", file=sys.stderr, flush=True)
