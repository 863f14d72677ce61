"""The statistics log of one measurement: a construction record, then a runtime record for each selected iteration."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from ..devices.cpu import Device
from ..store import limits
from ..store.formats import NUMBERS
from ..timing import tensors
from ..timing.observer import Step
from . import ddp, sink


class StatsLog:
    def __init__(self, facts: Mapping[str, Any], modules: Sequence[torch.nn.Module], device: Device) -> None:
        self._facts = facts
        self._modules = modules
        self._device = device
        self._ddp = ddp.find(modules)
        self.rows: list[tuple[int, Step, dict[str, Any]]] = []

    def add(self, iteration: int, step: Step) -> None:
        """Times are read from the step when the log is written, because the profiler's arrive late."""
        state = {"memory": self._device.memory(), "ddp": ddp.runtime(self._ddp) if self._ddp else None}
        self.rows.append((iteration, step, state))

    def dumps(self) -> str:
        rank, world_size = sink.rank() or (0, 1)
        common = {"format": NUMBERS["stats"], "run_id": self._facts["run_id"], "id": self._facts["id"], "rank": rank}
        construction = {"record": "construction", **self._facts, "world_size": world_size}
        construction["modules"] = list(map(_sizes, self._modules))
        construction["ddp"] = ddp.construction(self._ddp) if self._ddp else None
        text = "".join(json.dumps(common | each, allow_nan=False) + "\n" for each in (construction, *self._runtime()))
        limits.STATISTICS.check(text, f"that of {self._facts['id']}")
        return text

    def _runtime(self) -> Iterator[dict[str, Any]]:
        totals: defaultdict[tuple[str, str], float] = defaultdict(float)
        counts: Counter[tuple[str, str]] = Counter()
        for iteration, step, state in self.rows:
            times = {"device_s": step.device_s, "host_s": step.host_s}
            for name, seconds in list(times.items()):
                key = step.phase, name
                if seconds is not None:
                    totals[key] += seconds
                    counts[key] += 1
                times[f"mean_{name}"] = totals[key] / counts[key] if counts[key] else None
            place = {"iteration": iteration, "phase": step.phase, "batch": step.calls}
            yield {"record": "runtime", **place, **times, **state}


def _sizes(module: torch.nn.Module) -> dict[str, Any]:
    parameters = [tensor for tensor in module.parameters() if not torch.nn.parameter.is_lazy(tensor)]
    buffers = [tensor for tensor in tensors.buffers(module) if not torch.nn.parameter.is_lazy(tensor)]
    return {
        "class": type(module).__name__,
        "parameter_tensors": len(parameters),
        "parameters": sum(tensor.numel() for tensor in parameters),
        "parameter_bytes": sum(tensor.numel() * tensor.element_size() for tensor in parameters),
        "buffer_bytes": sum(tensor.numel() * tensor.element_size() for tensor in buffers),
        "dtypes": sorted({str(tensor.dtype).removeprefix("torch.") for tensor in parameters}),
    }
