"""Keeping one test's device trouble from being blamed on the next."""

from collections.abc import Generator
from typing import Any

import pytest
import torch

from ..devices.cpu import Device
from ..errors import drop_locals


class DeviceErrors:
    """Device errors surface late and last until the process exits, so the device is checked after every phase."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._active = self._out_of_memory = self._lost = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        if self._out_of_memory:
            self._device.release()
            self._active = self._out_of_memory = False
        if not self._active:
            self._active = True
            self._device.activate()
        yield from self._watch(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        yield from self._watch(item)

    pytest_runtest_teardown = pytest_runtest_call

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        debugging = item.config.getoption("usepdb", False)
        if call.excinfo and call.excinfo.errisinstance(torch.OutOfMemoryError) and not debugging:
            self._out_of_memory = True
            drop_locals(call.excinfo.tb)
        return report

    def _watch(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            yield
        except BaseException:
            self._check(item)
            raise
        if message := self._check(item):
            pytest.fail(message, pytrace=False)

    def _check(self, item: pytest.Item) -> str | None:
        if self._lost or (error := self._device.lost()) is None:
            return None
        self._lost = True
        message = f"gpuperf: {item.nodeid} left the device unusable ({error}); no further test is run"
        item.session.shouldfail = message  # Stops the run and fails it, even if this test is an expected failure.
        return message
