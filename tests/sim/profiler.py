"""torch's profiler for the simulated device, with the traps of real traces."""

import contextlib
import json
import os
import pathlib
import types

from torch.autograd import DeviceType

HOST_SKEW = -7000
"""Launch records come from another clock than ranges do."""
DEVICE_SKEW = -90_000
LOST_AT_START = 2


def event(name, start, end, *, correlation, kind, shape=None):
    facts = {
        "name": name,
        "start_ns": start,
        "end_ns": end,
        "duration_ns": end - start,
        "correlation_id": correlation,
        "device_type": DeviceType.CUDA if kind in ("kernel", "gpu_user_annotation", "cuda_sync") else DeviceType.CPU,
        "is_user_annotation": kind.endswith("user_annotation"),
        "start_thread_id": 1,
    }
    args = {"correlation": correlation}
    if kind == "kernel":
        shape = {"grid": 132, "block": 256, "registers": 32, **(shape or {})}
        args |= {name: [shape[name], 1, 1] for name in ("grid", "block")}
        args |= {"registers per thread": shape["registers"], "shared memory": 0}
        args["est. achieved occupancy %"] = min(100, round(3200 / shape["registers"]))
    chrome = {"ph": "X", "cat": kind, "name": name, "ts": start / 1000, "dur": (end - start) / 1000, "args": args}
    return types.SimpleNamespace(chrome=chrome, **{key: (lambda value=value: value) for key, value in facts.items()})


class Trace:
    def __init__(self, sim):
        self.sim, self.events, self.launches = sim, [], 0

    def launched(self, api_name, began, ended, spans):
        self.launches += 1
        number = self.launches
        if api_name:
            self.events.append(
                event(api_name, began + HOST_SKEW, ended + HOST_SKEW, correlation=number, kind="cuda_runtime")
            )
        # Operators number themselves apart from launches, so their ids collide with those of other kernels.
        self.events.append(event("aten::op", began, ended, correlation=number - 1, kind="cpu_op"))
        if number > LOST_AT_START and not (self.sim.lose_records and self.sim.lose_records(number)):
            for kernel, start, end in spans:
                self.events.append(
                    event(
                        kernel.name,
                        start + DEVICE_SKEW,
                        end + DEVICE_SKEW,
                        correlation=number,
                        kind="kernel",
                        shape=kernel.shape,
                    )
                )

    def annotated(self, name, began, ended):
        number = self.launches
        self.events.append(event(name, began, ended, correlation=number, kind="user_annotation"))
        self.events.append(event(name, began, ended, correlation=number, kind="gpu_user_annotation"))
        self.events.append(event("Context Sync", began, ended, correlation=number, kind="cuda_sync"))


def names(sim):
    @contextlib.contextmanager
    def profile(*, use_device=None, use_kineto=False):
        if (use_device, use_kineto) == (None, False):  # torch's way of starting Kineto.
            sim.has_kineto = True
            yield None
            return
        assert (use_device, use_kineto) == ("cuda", True)
        trace = sim.trace = Trace(sim)

        def export_chrome_trace(path):
            pathlib.Path(path).write_text(json.dumps({"traceEvents": [each.chrome for each in trace.events]}))

        session = types.SimpleNamespace(kineto_results=None, export_chrome_trace=export_chrome_trace)
        try:
            yield session
        finally:
            sim.was_traced = sim.has_kineto = True
            sim.teardowns += os.environ.get("TEARDOWN_CUPTI") == "1"
            sim.trace = None  # As in torch, an inner profiler's stop ends the outer one too.
            sim.random.shuffle(trace.events)
            session.kineto_results = types.SimpleNamespace(events=lambda: trace.events)

    @contextlib.contextmanager
    def record_function(name):
        began = sim.now
        yield
        if sim.trace is not None:
            sim.trace.annotated(name, began, sim.now)

    return {"profile": profile}, {"record_function": record_function}
