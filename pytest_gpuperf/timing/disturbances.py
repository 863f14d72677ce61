"""What may disturb a pass: the machine's speed, the CPU's share, the heap's layout, tracers and drift."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator

from .. import clock, stats, units
from ..notes import note
from ..records import Note, Reading
from .timers.base import Timer

PROBE_EVERY_S = 0.015
PROBE_SHARED_S = 0.25
"""A CPU's probes take longer than a measurement of a few quick calls, so such measurements share them for this long."""
SLEEPING_SHARE = 0.25
SHAKE_EVERY_S = 0.005
SHAKE_AFTER = 6
"""Samples. The first call after a shake finds cold memory, and such calls must stay well clear of the median."""
DRIFT = 1.08


class Surroundings:
    """Of one pass, in a measurement that began at ``since``."""

    def __init__(self, timer: Timer, since: float) -> None:
        self._timer = timer
        self._device = timer.device
        self._since = since
        self._probes: defaultdict[str, list[float]] = defaultdict(list)
        self._wall_s = self._thread_s = 0.0
        self._process_shares: list[float] = []
        self._shaken_at = clock.now()
        self._shaken_after = 0

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Count how much of a sample's time this thread, or any other in the process, spends computing."""
        wall, thread, process = clock.now(), clock.thread_cpu(), clock.process_cpu()
        yield
        self._thread_s += clock.thread_cpu() - thread
        busy_s = clock.process_cpu() - process
        took_s = max(clock.now() - wall, 1e-9)
        self._wall_s += took_s
        self._process_shares.append(busy_s / took_s)

    def between_samples(self, taken: int) -> None:
        if taken >= self._shaken_after + SHAKE_AFTER and clock.now() >= self._shaken_at + SHAKE_EVERY_S:
            self._device.shake()
            self._shaken_at = clock.now()
            self._shaken_after = taken
        # torch's threads spin on after a probe, which would make a sleeping function look busy.
        if self._device.asynchronous or self._thread_s >= SLEEPING_SHARE * self._wall_s:
            self._probe_if_due()

    def reading(self, samples: list[float]) -> Reading:
        self._probe_if_due()
        probes_s = {name: stats.rounded(stats.quantile(times, 0.1), 4) for name, times in self._probes.items()}
        if self._device.asynchronous:
            return stats.summarise(samples, probes_s, None)
        cpu_share = max(self._thread_s / self._wall_s, stats.median(self._process_shares))
        return stats.summarise(samples, probes_s, round(min(cpu_share, 1.0), 2))

    def _probe_if_due(self) -> None:
        """A very short pass shares the last readings of the benchmark before it."""
        device = self._device
        kind = (self._timer.includes_host, device.threads())
        taken_at, readings = device.last_probes.get(kind, (-math.inf, {}))
        is_brief = not device.asynchronous and clock.now() < self._since + PROBE_EVERY_S
        if clock.now() >= taken_at + (PROBE_SHARED_S if is_brief else PROBE_EVERY_S):
            readings = device.probe(self._timer.includes_host)
            device.last_probes[kind] = clock.now(), readings
        elif self._probes:
            return
        for name, seconds in readings.items():
            self._probes[name].append(seconds)


def drift(samples: list[float]) -> Iterator[Note]:
    third = len(samples) // 3
    if third < 8:
        return
    ratio = stats.median(samples[-third:]) / stats.median(samples[:third])
    if not 1 / DRIFT < ratio < DRIFT:
        cause = "power or heat is lowering the clock, or state builds up" if ratio > 1 else "it needs a longer warmup"
        yield note("drift", f"late samples differ from early ones by {units.change(ratio)}: {cause}")
