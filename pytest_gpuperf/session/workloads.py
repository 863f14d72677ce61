"""Describing a measurement's workload, in the same way in the parent and in race workers."""

from __future__ import annotations

from collections.abc import Callable

import pytest
import torch

from ..errors import GpuperfError
from ..records import Workload
from ..settings import Settings
from ..timing import inputs
from ..timing.device import Device
from ..timing.lockstep import Lockstep
from ..timing.methods import Method
from ..timing.wall import CustomTimer
from . import params
from .fixture import Request


def timer_lookup(config: pytest.Config, device: Device) -> Callable[[str], CustomTimer | None]:
    return lambda name: config.hook.pytest_gpuperf_timer(config=config, method=name, device=device.torch)


def own_method(request: Request, settings: Settings) -> Method | None:
    return request.timer and Method(request.timer[0], settings.l2 or "warm", request.timer[1])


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


def is_distributed() -> bool:
    distributed = torch.distributed
    return distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1


def lockstep(request: Request) -> Lockstep:
    found = Lockstep(inputs.modules(request.subject, str(request.item.path)) if is_distributed() else ())
    if found.active and request.versus is not None:
        raise GpuperfError("versus= takes turns in random order, which the ranks of a DDP module cannot; measure each")
    return found
