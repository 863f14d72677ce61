"""Writing a training job's configs. Whatever goes wrong is logged, and training goes on."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

import torch

from .. import clock
from ..errors import GpuperfError, first_line
from ..reports import sink
from ..reports.schedule import Schedule
from .batch import Batch
from .writer import ConfigWriter

LOG = logging.getLogger("pytest_gpuperf.tbe")
SLOW_FAULT_S = 1.0
REST = 20
"""A store that is down may cost a long timeout each time, so reports then rest for this many times as long."""


class Capture:
    def __init__(self, writer: ConfigWriter, schedule: Schedule) -> None:
        self._writer = writer
        self._schedule = schedule
        self.lock = threading.RLock()
        self.watched: set[torch.nn.Module] = set()
        self._names: set[str] = set()
        self._logged: set[str] = set()
        self._resting_until = 0.0

    def name(self, wanted: str) -> str:
        """An op id that no other lookup has."""
        name = sink.slug(wanted)
        while name in self._names:
            name += f".{len(self.watched)}"
        self._names.add(name)
        return name

    def wants(self, iteration: int) -> bool:
        if not self._schedule.selects(iteration) or clock.real_now() < self._resting_until:
            return False
        if not self._writer.has_room():
            text = f"stopped at report_limit, {self._writer.limit} config files; raise it, or report fewer iterations"
            self.log_once("limit", text)
        return not self._writer.refused

    def write(self, op_id: str, iteration: int, read: Callable[[], Batch]) -> Batch | None:
        """Returns a copy of the batch, if it was written."""
        with self.lock, self.guarded(f"iteration {iteration} of {op_id}"):
            if torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
                self.log_once("graph", f"{op_id} is being captured in a CUDA graph, whose replays cannot be reported")
            elif self.wants(iteration):
                copy = self._writer.add(op_id, iteration, read())
                self._writer.flush()
                if strays := self._writer.out_of_range():
                    self.log_once("strays", f"at iteration {iteration}, {strays}")
                return copy
        return None

    @contextlib.contextmanager
    def guarded(self, what: str) -> Iterator[None]:
        began = clock.real_now()
        try:
            yield
        except Exception as error:
            took = clock.real_now() - began
            if took > SLOW_FAULT_S:
                self._resting_until = began + REST * took
            cause = first_line(error) if isinstance(error, GpuperfError) else repr(error)
            self.log_once("fault", f"{what} was not reported: {cause}. Later faults are not logged")

    def log_once(self, kind: str, text: str) -> None:
        if kind not in self._logged:
            self._logged.add(kind)
            LOG.warning("gpuperf: %s", text)

    def close(self) -> None:
        if strays := self._writer.out_of_range():
            self.log_once("all strays", f"over the reported iterations, {strays}")
