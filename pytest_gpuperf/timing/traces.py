"""Taking a trace, and assigning its device records to the calls that launched them."""

import bisect
import contextlib
import json
import math
import re
import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch

from .. import clock
from ..devices import cupti
from ..errors import GpuperfError

LABEL = "gpuperf call"
PAD_S = 100e-6
"""Launch records and ranges come from different clocks, so nothing is launched this close to a range's start."""
THROWAWAY_KERNELS = 32

_API = re.compile(r"(cuda|cu|hip)[A-Z]")
_LAUNCH = re.compile(r"Launch(Cooperative)?Kernel|GraphLaunch")
_NOT_WORK = re.compile(r"(Context|Stream|Event) Sync|Stream Wait Event")
Kind = Literal["range", "api", "device", "operator"]
_CATEGORIES: dict[str, Kind] = {
    "user_annotation": "range",
    **dict.fromkeys(("cuda_runtime", "cuda_driver"), "api"),
    **dict.fromkeys(("kernel", "gpu_memcpy", "gpu_memset"), "device"),
}


class Record(NamedTuple):
    kind: Kind
    name: str
    start_ns: int
    end_ns: int
    correlation: int
    facts: Mapping[str, Any] = {}
    """A kernel's grid, registers and the like."""


class Call(NamedTuple):
    work: list[Record]
    complete: bool
    """Whether every kernel launch has its device record."""


class Trace:
    """Open from construction until ``close``."""

    def __init__(self, *, cuda: bool) -> None:
        if torch.autograd._profiler_enabled():  # type: ignore[attr-defined]
            raise GpuperfError("another torch profiler is running, and a second would empty both; stop that one")
        self._stack = contextlib.ExitStack()
        self._stack.enter_context(cupti.kept_attached())
        with _quiet():  # Not torch.profiler, whose first use imports Inductor and can take seconds.
            profiler = torch.autograd.profiler.profile(use_device="cuda" if cuda else None, use_kineto=True)
            self._session: Any = self._stack.enter_context(profiler)
        if cuda:
            for _ in range(THROWAWAY_KERNELS):  # The first records of a trace can go missing.
                torch.cuda._sleep(1000)

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        """Mark one call. The device must be idle on entry, and be waited for before leaving."""
        clock.sleep(PAD_S)
        with torch.profiler.record_function(LABEL):
            clock.sleep(PAD_S)
            yield
        clock.sleep(PAD_S)

    def close(self) -> None:
        with _quiet():
            self._stack.close()

    def records(self) -> list[Record]:
        return list(from_events(self._session.kineto_results.events()))

    def detailed_records(self) -> list[Record]:
        """Slower, since only the exported file has each kernel's facts."""
        with tempfile.TemporaryDirectory() as scratch, _quiet():
            path = Path(scratch, "trace.json")
            self._session.export_chrome_trace(str(path))
            return list(from_export(json.loads(path.read_bytes(), strict=False)))


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def from_export(trace: Mapping[str, Any]) -> Iterator[Record]:
    for event in trace["traceEvents"]:
        kind = _CATEGORIES.get(event.get("cat"))
        if kind and event["ph"] == "X" and (kind != "range" or event["name"] == LABEL):
            start = round(event["ts"] * 1000)
            end = start + round(event["dur"] * 1000)
            facts = event.get("args", {})
            yield Record(kind, event["name"], start, end, facts.get("correlation", 0), facts)


def from_events(events: Sequence[Any]) -> Iterator[Record]:
    for event in events:
        name, start = event.name(), event.start_ns()
        facts = (name, start, start + event.duration_ns(), event.correlation_id())
        if event.device_type().name != "CPU":
            # Annotations and waits also appear as device events.
            if not (event.is_user_annotation() or name == LABEL or _NOT_WORK.fullmatch(name)):
                yield Record("device", *facts)
        elif name == LABEL:
            yield Record("range", *facts)
        elif not event.is_user_annotation():
            yield Record("api" if _API.match(name) else "operator", *facts)


def in_ranges(records: Sequence[Record], kind: str) -> list[list[Record]]:
    """The host records of one kind that began in each call. By time, since autograd launches from another thread."""
    ranges = sorted((record.start_ns, record.end_ns) for record in records if record.kind == "range")
    starts = [start for start, _ in ranges]
    found: list[list[Record]] = [[] for _ in ranges]
    for record in records:
        position = bisect.bisect_right(starts, record.start_ns) - 1
        if record.kind == kind and position >= 0 and record.start_ns <= ranges[position][1]:
            found[position].append(record)
    return found


def calls(records: Sequence[Record]) -> list[Call]:
    """Match by correlation id. Device timestamps would let the flush in, and names would drop the user's own fills.

    Ids count up, and a launch through the driver API, as Triton's are, may leave no host record. So a call owns every
    id after the last one before it, up to that of the wait that ends it.
    """
    work = sorted((record for record in records if record.kind == "device"), key=lambda record: record.correlation)
    work_ids = [record.correlation for record in work]
    api_ids = sorted(record.correlation for record in records if record.kind == "api")
    recorded = set(work_ids)
    found = []
    for apis in in_ranges(records, "api"):
        first, last = (pick((api.correlation for api in apis), default=0) for pick in (min, max))
        earlier = bisect.bisect_left(api_ids, first)
        after = api_ids[earlier - 1] if earlier else first - 1
        own = work[bisect.bisect_right(work_ids, after) : bisect.bisect_right(work_ids, last)] if apis else []
        found.append(Call(own, all(api.correlation in recorded for api in apis if _LAUNCH.search(api.name))))
    return found


def busy_seconds(records: Iterable[Record]) -> float:
    """The union of the intervals. A sum would count overlap twice, and first to last would count host gaps."""
    total = 0.0
    reached = -math.inf
    for start, end in sorted((record.start_ns, record.end_ns) for record in records):
        total += max(0, end - max(start, reached))
        reached = max(end, reached)
    return total / 1e9
