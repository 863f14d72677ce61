"""Watching one measurement's lookups, and keeping their selected iterations out of batched samples."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch

from ..notes import note
from ..records import Note
from ..reports import sink
from ..reports.schedule import Schedule
from ..timing import inputs
from ..timing.observer import Observer, Step
from ..timing.subject import Subject
from . import survey
from .batch import Batch
from .tap import Tap
from .writer import ConfigWriter

LOOK_AHEAD = 1000


@dataclass
class Watchlist:
    """What a test has asked to have reported."""

    modules: dict[torch.nn.Module, str] = field(default_factory=dict)
    strangers: list[str] = field(default_factory=list)
    standing: dict[str, Callable[[], Batch]] = field(default_factory=dict)
    """Inputs that were given outside any measurement, and hold for every iteration."""
    listener: Callable[[str, Callable[[], Batch], tuple[Any, ...]], None] | None = None


class LookupObserver(Observer):
    def __init__(
        self, subject: Subject, name: str, asked: Watchlist | None, schedule: Schedule, writer: ConfigWriter
    ) -> None:
        self._subject, self._name, self._schedule, self._writer = subject, name, schedule, writer
        self._asked, self._watchlist = asked is not None, asked or Watchlist()
        passed = list(map(survey.of, inputs.modules(subject)))
        self._strangers = [*self._watchlist.strangers, *(name for found in passed for name in found.strangers)]
        ops = self._ops({module: path for found in passed for module, path in found.lookups.items()})
        standing = {self._op_id(op_id): read for op_id, read in self._watchlist.standing.items()}
        self._tap = Tap(subject, ops, standing, writer, self._due, self._combined_id([*ops.values(), *standing]))
        self._expects_lookups = bool(ops)
        self._may_look_up = bool(ops) or self._asked
        if self._may_look_up and not (ops or standing):
            self._tap.leaves_inputs = None  # Explicit reports may come from inside the function.
        self._standing_back = False

    def _ops(self, passed: dict[torch.nn.Module, str]) -> dict[torch.nn.Module, str]:
        ops: dict[torch.nn.Module, str] = {}
        for module, path in {**passed, **self._watchlist.modules}.items():
            name = self._op_id(path.replace("_orig_mod", "").strip("."))
            ops[module] = f"{name}.op{len(ops)}" if name in ops.values() else name
        return ops

    def _combined_id(self, taken: list[str]) -> str:
        name = self._op_id("combined")
        return f"{name}.op{len(taken)}" if name in taken else name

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
        self._watchlist.listener = lambda op_id, read, arguments: self._tap.see(self._op_id(op_id), read, arguments)
        try:
            with self._tap.watching(timed=step.is_sample):
                yield
        finally:
            self._watchlist.listener = None
        if not step.is_sample and any(map(self._schedule.selects, range(first, self._subject.calls))):
            self._tap.leaves_inputs = self._tap.leaves_inputs is not False  # Even if it looked nothing up.

    def finish(self, *, any_selected: bool) -> list[Note]:
        tap = self._tap
        with tap.guarded():
            self._writer.flush()
        # A module that was watched unasked may not take what its base class takes, and that fails nothing.
        code, what = ("report-failed", "report") if self._asked else ("report-skipped", "config")
        notes = [note(code, f"a {what} was not written: {tap.fault}")] if tap.fault else []
        if self._strangers:
            notes.append(note("report-unwatched", survey.not_understood(list(dict.fromkeys(self._strangers)))))
        if self._writer.strays:
            notes.append(note("ids-out-of-range", str(self._writer.strays)))
        if tap.lost:
            why = "the function changes its lookup's inputs"
            text = f"some selected iterations were timed instead of reported, as {why}"
            notes.append(note("report-skipped", text))
        elif self._expects_lookups and any_selected and not (self._writer.files or tap.fault):
            text = "no watched lookup ran at a selected iteration; one inside torch.compile cannot be seen"
            notes.append(note("report-empty", text))
        return notes
