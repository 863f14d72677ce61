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
    shapes = inputs.describe(passed, referred) + inputs.arrays(request.subject, str(request.item.path))
    described = params.of(request.item)
    return Workload(method=plan.method, l2=plan.l2, threads=device.threads(), params=described, inputs=shapes)
