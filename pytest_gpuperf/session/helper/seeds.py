"""Having a helper, which runs a test alone, draw the random numbers that the test drew after all the others."""

import contextlib
import importlib
import pickle
import random
from collections.abc import Generator, Iterable, Mapping
from typing import Any

import pytest
import torch

from ...checks import dice
from ...lab import protocol

_TEST = "<test>"
"""The step at which a test's own fixtures begin. Wider ones may have been set up for an earlier test."""
_BODY = "<body>"
"""The step at which the test's function begins. Another plugin may have seeded the generators since its fixtures."""


class _Steps:
    """A plugin. Steps are a module's import, a wide fixture's set-up, a test's start and body, a measurement's end."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._has_begun = False
        self._generators: dict[str, Any] = {"python": random, "torch": torch.default_generator}
        with contextlib.suppress(ImportError):  # The environment of race_python may lack it.
            self._generators["numpy"] = importlib.import_module("numpy.random")

    def reach(self, step: str) -> None:
        raise NotImplementedError

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            self.reach(collector.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self) -> None:
        self._has_begun = False
        # Not before the first test, since setting its state can make a context on the device.
        if self._device.type == "cuda" and torch.cuda.default_generators:
            self._generators["cuda"] = torch.cuda.default_generators[self._device.index or 0]

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[object]) -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            self.pytest_runtest_call()
            return (yield)
        self.reach(fixturedef.argname)
        value = yield
        if dice.is_generator(value) and not isinstance(value, random.SystemRandom):
            self._generators[f"fixture {fixturedef.argname}"] = value
        return value

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            self.reach(_TEST)

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self) -> Generator[None, object, object]:
        self.reach(_BODY)
        return (yield)


class Noting(_Steps):
    """In the test run. It reads the generators that everything shares, and never moves them."""

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._states: dict[str, dict[str, object]] = {}
        self._measured: list[str] = []

    def reach(self, step: str) -> None:
        self._states[step] = {name: dice.state_of(generator) for name, generator in self._generators.items()}

    def measured(self, name: str) -> None:
        """A helper calls the function once, even where a plain run calls it more often."""
        self._measured.append(name)
        self.reach(name)

    def pytest_runtest_teardown(self) -> None:
        while self._measured:
            self._states.pop(self._measured.pop(), None)

    def at(self, steps: Iterable[str]) -> protocol.Seeds:
        """Each state is pickled apart, since another environment may be unable to read it."""
        return {
            step: {name: protocol.dumps(state) for name, state in self._states[step].items()}
            for step in steps
            if step in self._states
        }

    def of(self, item: pytest.Item) -> protocol.Seeds:
        return self.at([*getattr(item, "fixturenames", ()), _TEST, _BODY, *self._measured])


class Setting(_Steps):
    """In a helper."""

    def __init__(self, device: torch.device, given: protocol.Seeds) -> None:
        super().__init__(device)
        self.given = given

    def reach(self, step: str) -> None:
        states: Mapping[str, bytes] = self.given.get(step, {})
        for name, state in states.items():
            with contextlib.suppress(Exception):  # If it matters, the inputs are found to differ.
                dice.set_state(self._generators[name], pickle.loads(state))
