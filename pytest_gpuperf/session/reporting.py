"""Iteration reports for one measurement."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

from ..records import Note, Workload
from ..reports import sink
from ..reports.schedule import Schedule
from ..reports.stats import StatsLog
from ..settings import Settings
from ..store.codec import to_json
from ..tbe import lookups
from ..tbe.tap import Tap
from ..tbe.writer import ConfigWriter
from ..timing import inputs
from ..timing.observer import Observer, Step
from . import selection
from .context import Context
from .fixture import Request
from .watching import WATCHER, TBEFixture

LOOK_AHEAD = 1000
FAILED = "report-failed"


class Reporting(Observer):
    def __init__(self, context: Context, request: Request, settings: Settings, workload: Workload) -> None:
        self._subject, self._schedule, self._limit = request.subject, Schedule(settings), settings.report_limit
        self._sink, self._name = context.sink(settings), sink.slug(request.id)
        self._writer = ConfigWriter(self._sink, settings.report_limit)
        self._watcher = request.item.stash.get(WATCHER, None) or TBEFixture(request.item)
        ops = self._ops()
        standing = {self._op_id(op_id): read for op_id, read in self._watcher._standing.items()}
        self._tap = Tap(request.subject, ops, standing, self._writer, self._due)
        self._expects_lookups = bool(ops)
        self._asked = WATCHER in request.item.stash
        self._may_look_up = bool(ops) or self._asked
        if self._may_look_up and not (ops or standing):
            self._tap.leaves_inputs = None  # Explicit reports may come from inside the function.
        facts = {
            "run_id": context.run_id,
            "id": request.id,
            "kernel": selection.marked(request.item).kernel,
            **{key: value for key, value in to_json(workload).items() if key != "imported"},
            "device": to_json(context.device_info),
            "versions": dict(context.versions),
            "commit": context.commit,
        }
        self._log = StatsLog(facts, inputs.modules(request.subject, str(request.item.path)), context.device)
        self._standing_back = self._log_is_full = False

    def _ops(self) -> dict[torch.nn.Module, str]:
        found = [pair for model in inputs.modules(self._subject) for pair in lookups.find(model)]
        ops: dict[torch.nn.Module, str] = {}
        for module, path in {**{module: path for path, module in found}, **self._watcher._watched}.items():
            name = self._op_id(path.replace("_orig_mod", "").strip("."))
            ops[module] = f"{name}.op{len(ops)}" if name in ops.values() else name
        return ops

    def _op_id(self, name: str) -> str:
        return f"{self._name}.{sink.slug(name)}" if name else self._name

    def _due(self, iteration: int) -> bool:
        return not self._writer.refused and self._schedule.selects(iteration)

    def room(self, wanted: int) -> int:
        first = self._subject.calls
        if not self._may_look_up:
            return wanted
        if self._due(first):
            return 1 if self._tap.leaves_inputs or self._standing_back else 0
        reach = min(wanted, LOOK_AHEAD)
        return next((ahead for ahead in range(1, reach) if self._due(first + ahead)), reach)

    def stand_back(self) -> None:
        self._standing_back = True

    @contextlib.contextmanager
    def step(self, step: Step) -> Iterator[None]:
        first = self._subject.calls
        self._watcher._listener = lambda op_id, read, arguments: self._tap.see(self._op_id(op_id), read, arguments)
        try:
            with self._tap.watching(timed=step.is_sample):
                yield
        finally:
            self._watcher._listener = None
        step.calls = self._subject.calls - first
        for iteration in filter(self._schedule.selects, () if self._log_is_full else range(first, first + step.calls)):
            if self._tap.leaves_inputs is None and not step.is_sample:
                self._tap.leaves_inputs = True  # It looked nothing up.
            self._log_is_full = len(self._log) >= self._limit
            if not self._log_is_full:
                self._log.add(iteration, step)

    def finish(self) -> list[Note]:
        tap, writer = self._tap, self._writer
        with tap.guarded():
            writer.flush()
        # A module that was watched unasked may not take what its base class takes, and that fails nothing.
        passed_over = None if self._asked else tap.fault
        tap.fault = tap.fault if self._asked else None
        with tap.guarded():
            self._sink.write(f"stats-{sink.ranked(self._name)}.jsonl", self._log.dumps())
        notes = [Note(FAILED, f"a report was not written: {tap.fault}")] if tap.fault else []
        notes += [Note("reported", f"reports are in {self._sink.shown}")] if not tap.fault else []
        notes += [Note("report-skipped", f"a config was not written: {passed_over}")] if passed_over else []
        if writer.refused or self._log_is_full:
            text = f"reports stopped at report_limit, {self._limit}; raise it, or report fewer iterations"
            notes.append(Note("report-limit", text))
        if tap.lost:
            text = (
                "some selected iterations were timed instead of reported, as the function changes its lookup's inputs"
            )
            notes.append(Note("report-skipped", text))
        elif self._expects_lookups and len(self._log) and not (writer.files or tap.fault or passed_over):
            text = "no watched lookup ran at a selected iteration; one inside torch.compile cannot be seen"
            notes.append(Note("report-empty", text))
        return notes
