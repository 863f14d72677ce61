"""Replays of a CUDA graph that holds many calls, so that the event floor is spread over all of them."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch

from ... import stats, units
from ...devices.blocker import launches_block
from ...devices.cuda import CudaDevice
from ...errors import GpuperfError, first_line
from ...notes import note
from ...records import Note
from ..subject import Subject
from .base import Sample, Timer
from .events import SYNCHRONISES, EventsTimer

__tracebackhide__ = True
REPLAY_S = 1e-3
MAX_CALLS = 500
CHECKS = 3
SAME_WORK = 0.9
GAP_S = 1.5e-6
QUICKEST_LAUNCH_S = 2.5e-6
PROBE_BYTES = 64 * 2**20
ADVICE = "use method='events' or 'profiler'"
CANNOT_WAIT = f"method='graph' cannot capture this: {SYNCHRONISES}; {ADVICE}"


class _Replays(EventsTimer):
    """The events timer, with a replay where the call would be. A replay runs kernels and no Python."""

    graph: torch.cuda.CUDAGraph

    def _launch(self) -> None:
        self.graph.replay()


class GraphTimer(Timer):
    needs_cuda = True
    includes_host = False
    device: CudaDevice

    def __init__(self, subject: Subject, device: CudaDevice, l2: str) -> None:
        if subject.setup is not None:
            raise GpuperfError(f"method='graph' replays kernels without Python, so setup cannot run; {ADVICE}")
        if variable := launches_block():
            raise GpuperfError(f"method='graph' cannot work under {variable}; unset it")
        super().__init__(subject, device, l2)
        self._eager = EventsTimer(subject, device, "warm")
        self._replays = _Replays(subject, device, l2)
        self.host_times = self._eager.host_times
        self._calls = 0

    def warm_call(self) -> float:
        seconds = self._eager.warm_call()
        self.returned_after_s = self._eager.returned_after_s
        return seconds

    def begin(self, room: int) -> int:
        if self._calls:
            return 0
        self.device.synchronize()
        whole_s = self.lockstep.least(min(self._eager_samples()))
        # Our own stream context, because torch.cuda.graph leaves its stream current when a capture fails.
        with torch.cuda.stream(torch.cuda.Stream()):
            call_s = self._check(whole_s)
            # A flush cannot go between calls inside a graph without being timed, so a cold graph holds one call.
            calls = 1 if self.cold else self.lockstep.least(max(1, min(round(REPLAY_S / call_s), MAX_CALLS, room)))
            self._replays.graph = self._capture(calls)
        self._calls = calls
        self.line_up()
        self._replays.graph.replay()  # The first replay also uploads the graph.
        self.device.synchronize()
        self._refuse_less_work(_first_sample(self._replays) / calls, whole_s, self._gaps_s())
        return calls

    def _eager_samples(self) -> list[float]:
        self._eager.warm_call()  # Libraries set up workspaces for each new stream.
        return [_first_sample(self._eager) for _ in range(CHECKS)]

    def _gaps_s(self) -> float:
        """The most that a graph can save by closing gaps. The host's time bounds the number of launches."""
        return self.device.blocker.floor_s + GAP_S * min(self.host_times) / QUICKEST_LAUNCH_S

    def _refuse_less_work(self, part_s: float, whole_s: float, slack_s: float) -> None:
        if part_s < SAME_WORK * whole_s - slack_s:
            raise GpuperfError(
                f"a graph would hold {units.seconds(part_s)} of the call's {units.seconds(whole_s)}: some work escapes "
                f"the capture, as it does on a stream that was taken before the call; {ADVICE}"
            )

    def _check(self, whole_s: float) -> float:
        """Return a call's rough time, or refuse what would fail in capture: that can break the whole process."""
        eager = self._eager
        samples = self._eager_samples()
        self.peak_bytes = eager.peak_bytes
        if eager.includes_host:
            raise GpuperfError(CANNOT_WAIT)
        for found in eager.notes(self.lockstep.most(stats.median(samples))):
            if found.spoils:
                raise GpuperfError(f"method='graph' cannot capture this: {found.text}")
        self._refuse_less_work(max(samples), whole_s, GAP_S)  # What this stream does not see, a capture will not.
        self.line_up()  # If another rank has refused, this call would go unanswered.
        try:
            with _syncs_forbidden():
                self.subject.call()
        except RuntimeError as error:
            if "synchronizing" not in str(error):
                raise
            raise GpuperfError(CANNOT_WAIT) from None
        self.device.synchronize()
        return max(stats.median(samples) - self.device.blocker.empty_s, 1e-6)

    def _capture(self, calls: int) -> torch.cuda.CUDAGraph:
        torch.cuda.empty_cache()  # A graph allocates from a pool of its own, and nothing can be freed during capture.
        pool = torch.cuda.graph_pool_handle()
        try:
            graph, empty = _captured(lambda: self.subject.repeat(calls), pool)
        except Exception as error:
            self.device.broken = self._damage(pool)
            raise GpuperfError(f"the graph capture failed: {first_line(error)}; {ADVICE}") from error
        if empty:
            raise GpuperfError(f"the captured graph is empty: the function launched no work on its stream; {ADVICE}")
        return graph

    def _damage(self, pool: Any) -> str | None:
        """Try to recover from a failed capture, and say what is still broken."""
        # A capture that fails to end never tells the allocator, which then stops giving memory back.
        for name in ("_cuda_endAllocateToPool", "_cuda_endAllocateCurrentStreamToPool"):
            with contextlib.suppress(AttributeError, RuntimeError):
                getattr(torch._C, name)(self.device.index, pool)
                torch._C._cuda_releasePool(self.device.index, pool)
        with contextlib.suppress(Exception):
            _captured(lambda: torch.cuda._sleep(0))  # A capture that ends well takes the generator out of capture mode.
        try:
            torch.rand(8, device=self.device.torch)
            frees = self._frees_memory()
            self.device.synchronize()
        except RuntimeError as error:
            return f"after a failed graph capture: {first_line(error)}"
        return None if frees else "after a failed graph capture, torch's allocator no longer frees memory"

    def _frees_memory(self) -> bool:
        if self.device.reset_peak() is None:
            return True  # A pluggable allocator, which cannot be asked.
        torch.cuda.empty_cache()
        before = torch.cuda.memory_reserved(self.device.index)
        with contextlib.suppress(torch.OutOfMemoryError):
            torch.empty(PROBE_BYTES, dtype=torch.uint8, device=self.device.torch)
        torch.cuda.empty_cache()
        return torch.cuda.memory_reserved(self.device.index) < before + PROBE_BYTES // 2

    def sample(self, room: int) -> Sample:
        seconds = self._replays.sample(1).seconds
        return Sample(None if seconds is None else seconds / self._calls, self._calls)

    def notes(self, median_s: float) -> list[Note]:
        if self._replays.includes_host:
            return [note("replay-blocked", f"replays could not be queued ahead of the device; {ADVICE}")]
        if median_s * self._calls < 4 * self.device.blocker.floor_s:
            why = f"l2={self.l2!r}" if self.cold else "max_iters"
            return [note("near-floor", f"{why} leaves so few calls in the graph that the event floor is in the time")]
        return []

    def close(self) -> None:
        if self._calls:
            with contextlib.suppress(RuntimeError):
                self._replays.graph.reset()


def _first_sample(timer: Timer) -> float:
    """That can be trusted."""
    while True:
        seconds = timer.watched_sample(1).seconds
        if seconds is not None:
            return seconds


def _captured(enqueue: Callable[[], None], pool: Any = None) -> tuple[torch.cuda.CUDAGraph, bool]:
    """Capture on the current stream. Returns the graph and whether it is empty, of which torch only warns."""
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(pool=pool, capture_error_mode="thread_local")
    try:
        enqueue()
    except BaseException:
        with contextlib.suppress(RuntimeError), warnings.catch_warnings():  # Its error would hide the first one.
            warnings.simplefilter("ignore")
            graph.capture_end()
        raise
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        graph.capture_end()
    return graph, any("Graph is empty" in str(warning.message) for warning in caught)


@contextlib.contextmanager
def _syncs_forbidden() -> Iterator[None]:
    def set_mode(mode: int | str) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch calls it a prototype.
            torch.cuda.set_sync_debug_mode(mode)

    before = torch.cuda.get_sync_debug_mode()
    set_mode("error")
    try:
        yield
    finally:
        set_mode(before)
