"""The statistics log of one measurement: a construction record, then a runtime record for each selected iteration."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ..devices.cpu import Device
from ..store.formats import NUMBERS
from ..timing.observer import Step
from . import ddp, sink


class StatsLog:
    def __init__(self, facts: Mapping[str, Any], modules: Sequence[torch.nn.Module], device: Device) -> None:
        self._facts, self._modules, self._device = facts, modules, device
        self._ddp = ddp.find(modules)
        self._rows: list[tuple[int, Step, dict[str, Any]]] = []

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, iteration: int, step: Step) -> None:
        """Times are read from the step when the log is written, because the profiler's arrive late."""
        state = {"memory": self._device.memory(), "ddp": ddp.runtime(self._ddp) if self._ddp else None}
        self._rows.append((iteration, step, state))

    def dumps(self) -> str:
        rank, world_size = sink.rank() or (0, 1)
        common = {"format": NUMBERS["stats"], "run_id": self._facts["run_id"], "id": self._facts["id"], "rank": rank}
        modules, parallel = list(map(_sizes, self._modules)), ddp.construction(self._ddp) if self._ddp else None
        construction = {**self._facts, "world_size": world_size, "modules": modules, "ddp": parallel}
        records = [{**common, "record": "construction", **construction}]
        totals: defaultdict[tuple[str, str], tuple[float, int]] = defaultdict(lambda: (0.0, 0))
        for iteration, step, state in self._rows:
            times = {"device_s": step.device_s, "host_s": step.host_s}
            for name, seconds in list(times.items()):
                total, count = totals[step.phase, name]
                if seconds is not None:
                    total, count = totals[step.phase, name] = total + seconds, count + 1
                times[f"mean_{name}"] = total / count if count else None
            place = {"iteration": iteration, "phase": step.phase, "batch": step.calls}
            records.append({**common, "record": "runtime", **place, **times, **state})
        return "".join(json.dumps(record, allow_nan=False) + "\n" for record in records)


def _sizes(module: torch.nn.Module) -> dict[str, Any]:
    parameters = [tensor for tensor in module.parameters() if not torch.nn.parameter.is_lazy(tensor)]
    buffers = [tensor for tensor in module.buffers() if not torch.nn.parameter.is_lazy(tensor)]
    return {
        "class": type(module).__name__,
        "parameter_tensors": len(parameters),
        "parameters": sum(tensor.numel() for tensor in parameters),
        "parameter_bytes": sum(tensor.numel() * tensor.element_size() for tensor in parameters),
        "buffer_bytes": sum(tensor.numel() * tensor.element_size() for tensor in buffers),
        "dtypes": sorted({str(tensor.dtype).removeprefix("torch.") for tensor in parameters}),
    }
