"""Describing a measurement's workload, in the same way in the parent and in race workers."""

from __future__ import annotations

from collections.abc import Callable

import pytest

from ..records import Workload
from ..timing import inputs
from ..timing.device import Device
from ..timing.methods import Method
from ..timing.wall import CustomTimer
from . import params
from .fixture import Request


def timer_lookup(config: pytest.Config, device: Device) -> Callable[[str], CustomTimer | None]:
    return lambda name: config.hook.pytest_gpuperf_timer(config=config, method=name, device=device.torch)


def describe(request: Request, device: Device, method: Method) -> Workload:
    passed, referred = inputs.tensors(request.subject, str(request.item.path))
    inputs.check_devices(passed, device.torch)
    return Workload(
        method=method.name,
        l2=method.l2,
        threads=device.threads(),
        params=params.of(request.item),
        inputs=inputs.describe(passed, referred),
    )
