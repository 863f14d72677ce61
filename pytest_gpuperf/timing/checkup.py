"""Timing work of known duration with each method: a proof, on the user's own machine, of what the timers can see."""

import functools
import math
import statistics
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import torch

from .. import clock
from ..devices.cpu import Device
from ..devices.cuda import CudaDevice
from ..errors import GpuperfError, first_line
from ..gate import device_noise, host_noise, rounds
from ..records import Baseline, DeviceInfo, Entry, Workload
from ..settings import Timing
from . import methods, turns
from .sampler import measure_once, sampling
from .subject import Subject

DURATIONS_S = (2e-6, 1e-5, 1e-4, 1e-3, 1e-2)
SLOPE_ERROR = 0.01
OFFSETS_S = {"events": 8e-6, "graph": 3e-6, "profiler": 3e-6, "wall": 50e-6}
PASSES = 5
ROUNDS = 60


@dataclass(frozen=True)
class Point:
    true_s: float
    read_s: float


@dataclass(frozen=True)
class MethodCheck:
    method: str
    problem: str | None
    slope: float | None = None
    offset_s: float | None = None
    floor_s: float | None = None
    points: tuple[Point, ...] = ()


@dataclass(frozen=True)
class Sensitivity:
    kernel_s: float
    by_race: float
    by_stored: float


@dataclass(frozen=True)
class Checkup:
    ok: bool
    device: DeviceInfo
    versions: Mapping[str, str]
    truth: str
    methods: tuple[MethodCheck, ...]
    sensitivity: Sensitivity | None
    notes: tuple[str, ...]


def examine(device: Device) -> Checkup:
    device.activate()
    device.wait_until_free(lambda: None)
    if isinstance(device, CudaDevice):
        device.wake()
        truth = "a kernel that spins for a number of cycles, counted against the host's clock"
        spin = device_spin(device)
    else:
        truth, spin = "a loop that spins on the host's clock", host_spin
    conditions = device.conditions()
    names = ("events", "graph", "wall") if isinstance(device, CudaDevice) else ("wall",)
    checks = [check(name, device, spin) for name in names]
    sensitivity = None if device.lost() else _sensitivity(device)
    if isinstance(device, CudaDevice):
        checks.append(check("profiler", device, spin))  # Last, because a process can stay slower after a trace.
    conditions += device.conditions()
    return Checkup(
        ok=not any(found.problem for found in checks) and not any(note.spoils for note in conditions),
        device=device.info(),
        versions=device.versions(),
        truth=truth,
        methods=tuple(checks),
        sensitivity=sensitivity,
        notes=tuple(dict.fromkeys(filter(None, (*(note.text for note in conditions), device.why_exclusive())))),
    )


def host_spin(seconds: float) -> None:
    until = clock.now() + seconds
    while clock.now() < until:
        pass


def device_spin(device: Device) -> Callable[[float], None]:
    """The cycle rate comes from the host's clock alone, so that the events are not checked against themselves."""

    def wall(cycles: int) -> float:
        device.synchronize()
        began = clock.now()
        torch.cuda._sleep(cycles)
        device.synchronize()
        return clock.now() - began

    short, long = 1_000_000, 41_000_000
    rate = (long - short) / (min(wall(long) for _ in range(5)) - min(wall(short) for _ in range(5)))
    return lambda seconds: torch.cuda._sleep(round(seconds * rate))


def fit(points: tuple[Point, ...]) -> tuple[float, float]:
    """Return the slope of read against true, and the largest error among the short kernels."""
    slope = statistics.linear_regression([point.true_s for point in points], [point.read_s for point in points]).slope
    return slope, max((point.read_s - point.true_s for point in points if point.true_s < 2e-4), key=abs)


def check(method: str, device: Device, spin: Callable[[float], None]) -> MethodCheck:
    def read(seconds: float) -> float:
        return measure_once(functools.partial(spin, seconds), device, Timing(method=method)).reading.median_s

    try:
        floor_s, points = read(0), tuple(Point(seconds, read(seconds)) for seconds in DURATIONS_S)
    except (GpuperfError, RuntimeError) as error:
        return MethodCheck(method, first_line(error))
    slope, offset_s = fit(points)
    problem = None
    if abs(slope - 1) > SLOPE_ERROR:
        problem = f"the slope is off by more than {SLOPE_ERROR:.0%}"
    elif abs(offset_s) > OFFSETS_S[method] and not (method == "wall" and device.asynchronous):
        problem = f"the offset is over {OFFSETS_S[method] * 1e6:g} us"
    return MethodCheck(method, problem, slope, offset_s, floor_s, points)


def _sensitivity(device: Device) -> Sensitivity:
    """Compare a real kernel with itself, both ways that the gate would."""
    size, plan = 2048 if device.asynchronous else 384, methods.choose(Timing(), device)
    first, second = (Subject(torch.mm, [torch.randn(size, size, device=device.torch)] * 2) for _ in range(2))
    with sampling(first, device, plan) as old, sampling(second, device, plan) as new:
        passes = []
        for _ in range(PASSES):
            passes.append(old.take_pass().reading)
            clock.sleep(0.3)
        taken = turns.take_rounds(old.turn_samples, new.turn_samples, lambda so_far, _: len(so_far) >= ROUNDS)
    found = rounds.estimate(taken)
    baseline, workload = Baseline(**vars(passes[0])), Workload(method=plan.method, threads=device.threads())
    entry = Entry(baseline=baseline, runs_s=(baseline.median_s,), kernel="", workload=workload)
    medians = [reading.median_s for reading in passes]
    by_race = math.exp(max(abs(math.log(found.low)), abs(math.log(found.high)))) - 1
    if device_noise.is_device_time(*passes):
        by_race = max(by_race, device_noise.bias_s(entry, None) / baseline.median_s)
        noise = device_noise.total(entry, passes[-1], None)
    else:
        noise = host_noise.widest(entry, passes[-1])
    by_stored = max(noise, max(medians) / min(medians) - 1)
    return Sensitivity(statistics.median(medians), by_race, by_stored)
