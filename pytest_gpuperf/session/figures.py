"""The figures of a measurement, apart from its verdict."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from .. import stats
from ..checks import ceilings, operators
from ..records import Measurement, Note
from ..timing import inputs
from ..timing.sampler import Sampler
from . import metrics
from .request import Request

__tracebackhide__ = True


def measurement_of(result: object, figures: Mapping[str, Any]) -> Measurement[Any]:
    known = {spec.name: figures[spec.name] for spec in fields(Measurement) if spec.name in figures}
    return Measurement(result, known.get("median_s") is not None, **known)


def rates(request: Request, sampler: Sampler, median_s: float) -> tuple[dict[str, Any], list[Note]]:
    flops, notes = operators.count_flops(request.subject) if request.flops == "auto" else (request.flops, [])
    if not (flops or request.nbytes):
        return {}, notes
    device, lockstep = sampler.timer.device, request.subject.lockstep
    given = inputs.tensors(request.subject, str(request.item.path))
    dtypes = ceilings.arithmetic_of(given[0] or given[1], device)
    in_memory = None if lockstep.active else request.nbytes  # Else it is the links that bind.
    share = ceilings.share(device, median_s, sampler.plan.l2, in_memory, flops, dtypes)
    found = {"tflops": flops and flops / 1e12 / median_s, "gbps": request.nbytes and request.nbytes / 1e9 / median_s}
    if found["gbps"] and (bus_factor := lockstep.bus_factor(request.subject)):
        found["bus_gbps"] = found["gbps"] * bus_factor
    rounded = {name: rate and stats.rounded(rate) for name, rate in found.items()}
    return {**rounded, "peak_share": share.share, "bound": share.bound}, [*notes, *share.notes]


def own_metrics(request: Request, figures: Mapping[str, Any]) -> Mapping[str, float | None]:
    result = request.subject.result
    if request.checks and any(map(callable, request.metrics.values())):
        result = request.checks.first_result()
    return metrics.evaluated(request.metrics, measurement_of(result, figures))
