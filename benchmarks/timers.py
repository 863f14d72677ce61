"""The CUDA timers against known durations and against their peers: ``python -m benchmarks.timers EXPERIMENT``.

Prints one JSON object a line as it goes. A line with ``target`` says whether that target was met.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import importlib.util
import json
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from pytest_gpuperf import clock, stats
from pytest_gpuperf.devices.choice import resolve
from pytest_gpuperf.devices.cuda import CudaDevice
from pytest_gpuperf.settings import Settings
from pytest_gpuperf.store.codec import to_json
from pytest_gpuperf.timing import checkup, traces
from pytest_gpuperf.timing.sampler import measure_once

from . import peers
from .peers import Work

Rows = Iterator[dict[str, Any]]


class Lab:
    def __init__(self, simulated: bool) -> None:
        self.simulated = simulated
        self.device = CudaDevice(resolve("cuda"))
        self.device.activate()
        self.device.wake()
        self.has_triton = not simulated and not torch.version.hip and importlib.util.find_spec("triton") is not None

    def ours(self, work: Work, **settings: Any) -> list[float]:
        return list(measure_once(work, self.device, Settings(**settings)).samples_s)

    def median(self, work: Work, **settings: Any) -> float:
        return stats.median(self.ours(work, **settings))

    def known(self, seconds: float) -> tuple[Work, float]:
        """A kernel of about this length, and how long it really takes."""
        if not self.has_triton:
            return functools.partial(checkup.device_spin(self.device), seconds), seconds
        from .spin import triton_spin

        work = triton_spin(seconds)
        return work, stats.median([work().item() / 1e9 for _ in range(21)])

    def peers(self, *names: str) -> dict[str, Callable[[Work], list[float]]]:
        return {name: getattr(peers, name) for name in names if name != "do_bench" or self.has_triton}


def target(name: str, met: bool, **figures: object) -> dict[str, Any]:
    return {"target": name, "met": met, **figures}


def facts(lab: Lab) -> Rows:
    """The card, NVML, the spin kernel's linearity, and the event floor and grid."""
    device, blocker = lab.device, lab.device.blocker
    yield {"name": device.name, **device.facts(), **device.versions(), "properties": str(device.properties)}
    yield {"conditions": to_json(device.conditions()), "processes": device.monitor.processes()}
    for state, pause_s in (("after idle", 3), ("after load", 0)):
        clock.sleep(pause_s)
        for cycles in (10**power for power in range(3, 9)):
            seconds = blocker.time(functools.partial(torch.cuda._sleep, cycles))
            nvml_mhz = device.monitor.ask("nvmlDeviceGetClockInfo", device.monitor.card, 1)
            yield {"state": state, "cycles": cycles, "mhz": cycles / seconds / 1e6, "nvml_mhz": nvml_mhz}
    for name, enqueue in (("nothing", lambda: None), ("empty kernel", lambda: torch.cuda._sleep(0))):
        readings = [round(blocker.time(enqueue) * 1e9) for _ in range(2000)]
        quantiles = [stats.quantile(readings, share) for share in (0.01, 0.5, 0.99)]
        yield {"between_events": name, "ns_p1_p50_p99": quantiles, "grid_ns": math.gcd(*readings)}


def accuracy(lab: Lab) -> Rows:
    """Slope, offset and cost of each timer on kernels of 2 us to 10 ms."""
    timers = {method: functools.partial(lab.ours, method=method) for method in ("events", "graph", "wall")}
    timers |= lab.peers("do_bench", "torch_benchmark", "pytest_benchmark")
    timers["profiler"] = functools.partial(lab.ours, method="profiler")  # Last: a trace can slow the process for good.
    kernels, costs = [lab.known(seconds) for seconds in checkup.DURATIONS_S], {}
    for name, timer in timers.items():
        points = []
        for work, true_s in kernels:
            if name == "pytest_benchmark" and true_s > 5e-4:
                continue  # It queues thousands of calls without waiting, which would take minutes to drain.
            began = clock.now()
            samples = timer(work)
            lab.device.synchronize()
            low, high = stats.median_interval(samples)
            points.append(checkup.Point(true_s, stats.median(samples)))
            costs[name, true_s] = cost = {
                "cost_s": clock.now() - began,
                "precision": (high - low) / 2 / points[-1].read_s,
            }
            yield {"timer": name, **to_json(points[-1]), **cost, "samples": len(samples)}
        slope, offset_s = checkup.fit(tuple(points))
        row: dict[str, Any] = {"timer": name, "slope": slope, "offset_s": offset_s}
        if name in ("events", "graph", "profiler"):
            limit_s = checkup.OFFSETS_S[name]
            row = target(
                f"slope within 1%, offset under {limit_s * 1e6:g} us",
                abs(slope - 1) <= 0.01 and abs(offset_s) < limit_s,
                **row,
            )
        yield row
    for _, true_s in kernels if "do_bench" in timers else ():
        ours, theirs = costs["events", true_s], costs["do_bench", true_s]
        # Within one 32 ns tick of the event clock, or 0.1%, neither is the more precise.
        met = ours["cost_s"] <= theirs["cost_s"] and ours["precision"] <= max(
            theirs["precision"], 0.001, 32e-9 / true_s
        )
        yield target("no more time than do_bench at equal precision", met, true_s=true_s, ours=ours, do_bench=theirs)


def host(lab: Lab) -> Rows:
    """A 10 us kernel behind growing host delays."""
    work, _ = lab.known(10e-6)

    def delayed(seconds: float) -> None:
        checkup.host_spin(seconds)
        work()

    for name, timer in {"events": lab.ours, **lab.peers("do_bench", "torch_benchmark")}.items():
        read = {us: stats.median(timer(functools.partial(delayed, us / 1e6))) for us in (0, 50, 500, 5000)}
        row, moved = {"timer": name, "read_s_by_delay_us": read}, read[500] / read[0] - 1
        yield (
            target("500 us of host delay moves it under 2%", abs(moved) < 0.02, moved=moved, **row)
            if name == "events"
            else row
        )


def cache(lab: Lab) -> Rows:
    """Copies of 1 to 512 MiB after flushes of several sizes, by writing and by reading."""
    for mib in (1, 4, 16, 64, 512):
        source, copy = (torch.randn(mib << 18, device="cuda") for _ in range(2))
        work = functools.partial(copy.copy_, source)
        read = {mode: lab.median(work, l2=mode) for mode in ("warm", "cold", "clean")}
        for times in (1, 2, 5):
            buffer = torch.zeros(times * lab.device.l2_bytes() // 4, device="cuda")
            for how, flush in (("write", buffer.zero_), ("read", buffer.sum)):
                read[f"{how} {times}x"] = stats.median([(flush(), lab.device.blocker.time(work))[1] for _ in range(15)])
        yield {"mib": mib, "gbps": {name: round(2 * source.nbytes / seconds / 1e9) for name, seconds in read.items()}}


def throttle(lab: Lab) -> Rows:
    """A large matmul on zeros and on random values, in bursts and sustained."""
    monitor, flops = lab.device.monitor, 2 * 8192**3
    for name, make in (("zeros", torch.zeros), ("random", torch.randn)):
        x = make(8192, 8192, dtype=torch.bfloat16, device="cuda")
        work = functools.partial(torch.mm, x, x)
        clock.sleep(3)
        yield {"values": name, "burst_tflops": flops / lab.median(work) / 1e12}
        for block in range(20):
            began = clock.now()
            for _ in range(40):
                work()
            lab.device.synchronize()
            yield {
                "values": name,
                "block": block,
                "sustained_tflops": 40 * flops / (clock.now() - began) / 1e12,
                "mhz": monitor.ask("nvmlDeviceGetClockInfo", monitor.card, 1),
                "milliwatts": monitor.ask("nvmlDeviceGetPowerUsage", monitor.card),
                "reasons": monitor.throttle_reasons(),
            }


def profiles(lab: Lab) -> Rows:
    """Thirty traces in one process: are records lost, and is the process slower afterwards?"""
    spin, _ = lab.known(100e-6)
    x = torch.randn(1024, 1024, device="cuda", requires_grad=True)
    y, grad, graph = x.sin(), torch.ones_like(x), torch.cuda.CUDAGraph()
    lab.device.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin()
        for _ in range(3):
            torch.cuda._sleep(10_000)
        graph.capture_end()
    works = [grad.neg, spin, lambda: torch.autograd.grad(y, x, grad, retain_graph=True), graph.replay]
    before, counts = [lab.median(spin), lab.median(grad.neg, method="wall")], []
    for _ in range(30):
        trace = traces.Trace(cuda=True)
        for work in works:
            lab.device.synchronize()
            with trace.call():
                work()
                lab.device.synchronize()
        trace.close()
        records = trace.records()
        counts.append([len(call.work) for call in traces.calls(records)])
    yield target("every trace has every record", all(row == [1, 1, 2, 3] for row in counts), counts=counts)
    yield {"events_and_wall_s_before": before, "after": [lab.median(spin), lab.median(grad.neg, method="wall")]}
    yield {"last_trace": records}


EXPERIMENTS = {function.__name__: function for function in (facts, accuracy, host, cache, throttle, profiles)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--simulate", action="store_true", help="rehearse on the simulated device")
    arguments, missed = parser.parse_args(), False
    with contextlib.ExitStack() as stack:
        if arguments.simulate:
            from tests import sim

            stack.enter_context(sim.installed())
        for row in EXPERIMENTS[arguments.experiment](Lab(arguments.simulate)):
            print(json.dumps({"simulated": True, **row} if arguments.simulate else row), flush=True)
            missed |= row.get("met") is False
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
