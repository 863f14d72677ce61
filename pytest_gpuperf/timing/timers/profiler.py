"""The time that the device was busy with a call's kernels and copies, from a trace. It sees every stream."""

import contextlib
import statistics

from ... import clock
from ...errors import GpuperfError
from ...notes import note
from ...records import Note
from .. import traces
from .base import Sample, Timer
from .events import NO_WORK

__tracebackhide__ = True


class ProfilerTimer(Timer):
    """Device records arrive only when the trace ends. Until then, host times stand in for the stopping rule."""

    needs_cuda = True
    default_l2 = "cold"
    includes_host = can_pause = False
    max_samples = 100
    _trace: traces.Trace | None = None
    _problem: Note | None = None

    def warm_call(self) -> float:
        seconds = super().warm_call()
        self.host_times.append(self.returned_after_s)  # Under the profiler, launches are slower than they really are.
        return seconds

    def begin(self, room: int) -> int:
        self._trace = traces.Trace(cuda=True)
        return 0

    def sample(self, room: int) -> Sample:
        assert self._trace is not None
        self.prepare()
        self.device.synchronize()
        self.line_up()
        with self._trace.call():
            began = clock.now()
            self.subject.call()
            self.wait_for_call()
            return Sample(clock.now() - began)

    def end(self, samples: list[float]) -> list[float]:
        assert self._trace is not None
        self._trace.close()
        records = self._trace.records()
        self._trace = self._problem = None
        calls = traces.calls(records)
        if len(calls) != len(samples) or not any(record.kind == "device" for record in records):
            raise GpuperfError(
                "the profiler recorded nothing from the device: CUPTI is unavailable, or nsys, ncu or another profiler "
                "holds it; use method='events'"
            )
        whole = [call.work for call in calls if call.complete and call.work]
        if all(call.complete for call in calls) and 2 * len(whole) < len(calls):
            self._problem = NO_WORK
            return samples
        # A graph launch has many records under one id, so a loss there shows only in the count.
        usual = max(statistics.multimode(map(len, whole)), default=0)
        kept = [max(traces.busy_seconds(work), 1e-9) for work in whole if len(work) >= usual]
        if 2 * len(kept) < len(calls):
            text = f"the profiler lost device records of {len(calls) - len(kept)} of {len(calls)} calls"
            self._problem = note("records-lost", text)
        return kept or samples

    def close(self) -> None:
        if self._trace is not None:
            with contextlib.suppress(RuntimeError):
                self._trace.close()

    def notes(self, median_s: float) -> list[Note]:
        return [self._problem] if self._problem else []
