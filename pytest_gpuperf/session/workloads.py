"""Describing a measurement's workload, in the same way in the parent and in helper processes."""

import torch

from ..devices.cpu import Device
from ..errors import GpuperfError
from ..records import Workload
from ..timing import inputs
from ..timing.lockstep import Lockstep
from ..timing.methods import Plan
from . import params
from .request import Request


def describe(request: Request, device: Device, plan: Plan) -> Workload:
    passed, referred = inputs.tensors(request.subject, str(request.item.path))
    inputs.check_devices(passed, device.torch)
    described, tensors = params.of(request.item), inputs.describe(passed, referred)
    tensors += inputs.arrays(request.subject, str(request.item.path))
    return Workload(method=plan.method, l2=plan.l2, threads=device.threads(), params=described, inputs=tensors)


def is_distributed() -> bool:
    distributed = torch.distributed
    return distributed.is_available() and distributed.is_initialized() and distributed.get_world_size() > 1


def lockstep(request: Request) -> Lockstep:
    found = Lockstep(inputs.modules(request.subject, str(request.item.path)) if is_distributed() else ())
    if found.active and request.versus is not None:
        raise GpuperfError("versus= takes turns in random order, which the ranks of a DDP module cannot; measure each")
    return found
