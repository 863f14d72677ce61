"""Describing a measurement's workload, in the same way in the parent and in helper processes."""

from ..devices.cpu import Device
from ..records import Workload
from ..timing import inputs
from ..timing.methods import Plan
from . import params
from .request import Request


def describe(request: Request, device: Device, plan: Plan) -> Workload:
    passed, referred = inputs.tensors(request.subject, str(request.item.path))
    inputs.check_devices(passed, device.torch)
    described, tensors = params.of(request.item), inputs.describe(passed, referred)
    tensors += inputs.arrays(request.subject, str(request.item.path))
    return Workload(method=plan.method, l2=plan.l2, threads=device.threads(), params=described, inputs=tensors)
