"""Iteration reports for one measurement: its statistics log, and the configs of its lookups."""

import contextlib
from collections.abc import Iterator

from ..errors import GpuperfError
from ..notes import note
from ..records import Note, Workload
from ..reports import sink
from ..reports.schedule import Schedule
from ..reports.stats import StatsLog
from ..settings import Settings
from ..store.codec import to_json
from ..tbe.observer import LookupObserver
from ..tbe.writer import ConfigWriter
from ..timing import inputs
from ..timing.observer import Observer, Step
from . import selection
from .context import Context
from .request import Request
from .tbe_fixture import WATCHLIST

_LEFT_OUT = ("imported", "world_size", "backend")


class IterationReports(Observer):
    def __init__(self, context: Context, request: Request, settings: Settings, workload: Workload) -> None:
        self._subject = request.subject
        self._schedule = Schedule(settings)
        self._sink = context.sink(settings)
        self._name = sink.slug(request.id)
        self._writer = ConfigWriter(self._sink, settings.report_limit)
        asked = request.item.stash.get(WATCHLIST, None)
        self._lookups = LookupObserver(request.subject, self._name, asked, self._schedule, self._writer)
        facts = {
            "run_id": context.run_id,
            "id": request.id,
            "kernel": selection.marked(request.item).kernel,
            **{key: value for key, value in to_json(workload).items() if key not in _LEFT_OUT},
            "device": to_json(context.device_info),
            "versions": dict(context.versions),
            "commit": context.commit,
        }
        self._log = StatsLog(facts, inputs.modules(request.subject, str(request.item.path)), context.device)
        self._log_is_full = False

    def room(self, wanted: int) -> int:
        return self._lookups.room(wanted)

    def stand_back(self) -> None:
        self._lookups.stand_back()

    @contextlib.contextmanager
    def step(self, step: Step) -> Iterator[None]:
        first = self._subject.calls
        with self._lookups.step(step):
            yield
        step.calls = self._subject.calls - first
        calls = () if self._log_is_full else range(first, self._subject.calls)
        for iteration in filter(self._schedule.selects, calls):
            self._log_is_full = len(self._log.rows) >= self._writer.limit
            if not self._log_is_full:
                self._log.add(iteration, step)

    def finish(self) -> list[Note]:
        notes = list(self._lookups.finish(any_selected=bool(self._log.rows)))
        try:
            self._sink.write(f"stats-{sink.ranked(self._name)}.jsonl", self._log.dumps())
        except (GpuperfError, ValueError) as error:
            notes.append(note("report-failed", f"a report was not written: {error}"))
        if all(each.code != "report-failed" for each in notes):
            notes.append(note("reported", f"reports are in {self._sink.shown}"))
        if self._writer.refused or self._log_is_full:
            text = f"reports stopped at report_limit, {self._writer.limit}; raise it, or report fewer iterations"
            notes.append(note("report-limit", text))
        return notes
