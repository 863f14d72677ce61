"""What may have disturbed a pass: the machine's speed, the CPU's share, tracers and drift."""

import contextlib
import math
import sys
from collections import defaultdict
from collections.abc import Iterator

from .. import clock, stats, units
from ..notes import note
from ..records import Note
from .timers.base import Timer

PROBE_EVERY_S = 0.015
DRIFT = 1.08


class Probes:
    """Readings every few milliseconds. A very short pass shares the last one of the benchmark before it."""

    def __init__(self, timer: Timer) -> None:
        self._timer = timer
        self._times: defaultdict[str, list[float]] = defaultdict(list)

    def take_if_due(self) -> None:
        device, includes_host = self._timer.device, self._timer.includes_host
        kind = (includes_host, device.threads())
        taken, readings = device.last_probes.get(kind, (-math.inf, {}))
        if clock.now() >= taken + PROBE_EVERY_S:
            readings = device.probe(includes_host)
            device.last_probes[kind] = clock.now(), readings
        elif self._times:
            return
        for name, seconds in readings.items():
            self._times[name].append(seconds)

    def readings(self) -> dict[str, float]:
        return {name: stats.rounded(stats.quantile(times, 0.1), 4) for name, times in self._times.items()}


class CpuShare:
    """How much of the samples' time this thread, or any other in the process, spent computing."""

    def __init__(self) -> None:
        self._wall = self._thread = 0.0
        self._process: list[float] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        wall, thread, process = clock.now(), clock.thread_cpu(), clock.process_cpu()
        yield
        self._thread += clock.thread_cpu() - thread
        busy, took = clock.process_cpu() - process, max(clock.now() - wall, 1e-9)
        self._wall += took
        self._process.append(busy / took)

    def of_thread(self) -> float:
        return self._thread / self._wall

    def value(self) -> float:
        return round(min(1.0, max(self.of_thread(), stats.median(self._process))), 2)


def traced() -> bool:
    monitoring = getattr(sys, "monitoring", None)
    return bool(sys.gettrace() or (monitoring and monitoring.get_tool(monitoring.COVERAGE_ID)))


def drift(samples: list[float]) -> list[Note]:
    third = len(samples) // 3
    if third < 8 or 1 / DRIFT < (ratio := stats.median(samples[-third:]) / stats.median(samples[:third])) < DRIFT:
        return []
    cause = "power or heat is lowering the clock, or state builds up" if ratio > 1 else "it needs a longer warmup"
    return [note("drift", f"late samples differ from early ones by {units.change(ratio)}: {cause}")]
