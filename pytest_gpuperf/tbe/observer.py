"""Seeing the lookups inside a benchmarked function, without the reporting entering a timed sample.

An untimed call copies a lookup's inputs as it happens. A timed call only keeps references, which are copied once the
clock has stopped. That is allowed only after an untimed call has shown that the function leaves its inputs alone.
"""

import contextlib
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from ..errors import GpuperfError, first_line
from ..notes import note
from ..records import Note
from ..reports import sink
from ..reports.schedule import Schedule
from ..timing import inputs, tensors
from ..timing.observer import Observer, Step
from ..timing.subject import Subject
from . import lookups, survey
from .batch import Batch, combined
from .listeners import is_a_real_lookup, replace_forward
from .writer import ConfigWriter

LOOK_AHEAD = 1000
MAX_PENDING_BYTES = 256 * 2**20
"""Fitting and writing wait for the end of the measurement, unless this much has been copied."""
Read = Callable[[], Batch]


@dataclass
class Watchlist:
    """What a test has asked to have reported."""

    modules: dict[torch.nn.Module, str] = field(default_factory=dict)
    strangers: list[str] = field(default_factory=list)
    standing: dict[str, Read] = field(default_factory=dict)
    """Inputs that were given outside any measurement, and hold for every iteration."""
    listener: Callable[[str, Read, tuple[Any, ...]], None] | None = None


class _Seen(NamedTuple):
    op_id: str
    iteration: int
    read: Read
    versions: list[tuple[torch.Tensor, int]]
    copy: Batch | None


class LookupObserver(Observer):
    def __init__(
        self, subject: Subject, name: str, asked: Watchlist | None, schedule: Schedule, writer: ConfigWriter
    ) -> None:
        self._subject = subject
        self._name = name
        self._schedule = schedule
        self._writer = writer
        self._is_asked = asked is not None
        self._watchlist = asked or Watchlist()
        self._strangers = list(self._watchlist.strangers)
        self._ops: dict[torch.nn.Module, str] = {}
        self._known = {self._op_id(op_id): read for op_id, read in self._watchlist.standing.items()}
        """Lookups whose inputs are known beforehand, and are read just before each call."""
        self._find_lookups()
        self._combined_id = self._free_id("combined", [*self._ops.values(), *self._known])
        self._bags = {op_id for module, op_id in self._ops.items() if lookups.is_bag(module)}
        self._tapped = dict(self._ops)
        self._tap_of = functools.cache(self._tap)
        self._know_direct_call()
        self._leaves_inputs = True if self._known and not self._tapped else None
        """None until an untimed call has shown it. Explicit reports too may come from inside the function."""
        self._seen: list[_Seen] = []
        self._first = 0
        self._is_timed = self._stands_back = False
        self._lost: set[int] = set()
        self._fault: str | None = None

    def _find_lookups(self) -> None:
        paths = {}
        for found in map(survey.of, inputs.modules(self._subject)):
            paths.update(found.lookups)
            self._strangers += found.strangers
        for module, path in (paths | self._watchlist.modules).items():
            self._ops[module] = self._free_id(path.replace("_orig_mod", "").strip("."), list(self._ops.values()))

    def _op_id(self, name: str) -> str:
        return f"{self._name}.{sink.slug(name)}" if name else self._name

    def _free_id(self, name: str, taken: list[str]) -> str:
        op_id = self._op_id(name)
        return f"{op_id}.op{len(taken)}" if op_id in taken else op_id

    def _know_direct_call(self) -> None:
        """A lookup that is itself the benchmarked function needs no tap: its arguments are known."""
        bound = functools.partial(self._subject.function)  # A partial of a partial is flattened.
        function = bound.func
        if getattr(function, "__name__", "") in ("forward", "_wrapped_call_impl"):
            function = getattr(function, "__self__", function)
        module: Any = getattr(function, "_orig_mod", function)
        if lookups.is_lookup(module) and module in self._tapped:
            read = functools.partial(lookups.read, module, *bound.args, **bound.keywords)
            self._known[self._tapped.pop(module)] = lambda: read(*self._subject.args, **self._subject.kwargs)

    def _is_due(self, iteration: int) -> bool:
        return not self._writer.refused and self._schedule.selects(iteration)

    def room(self, wanted: int) -> int:
        first = self._subject.calls
        if not (self._ops or self._is_asked):
            return wanted
        if self._is_due(first):
            return 1 if self._leaves_inputs or self._stands_back else 0
        reach = min(wanted, LOOK_AHEAD)
        return next((ahead for ahead in range(1, reach) if self._is_due(first + ahead)), reach)

    def stand_back(self) -> None:
        self._stands_back = True

    @contextlib.contextmanager
    def step(self, step: Step) -> Iterator[None]:
        self._first = self._subject.calls
        self._is_timed = step.is_sample
        # Not hooks, which cost microseconds and miss a call of forward() itself, as FBGEMM's benchmarks make.
        tapped = self._tapped if not self._is_timed or self._is_due(self._first) else {}
        undos = [replace_forward(module, self._tap_of(module)) for module in tapped]
        self._watchlist.listener = lambda op_id, read, arguments: self._see(self._op_id(op_id), read, arguments)
        self._subject.after_setup = self._read_known
        try:
            yield
        finally:
            self._watchlist.listener = self._subject.after_setup = None
            for undo in undos:
                undo()
        self._collect()
        if not self._is_timed and any(map(self._schedule.selects, range(self._first, self._subject.calls))):
            self._leaves_inputs = self._leaves_inputs is not False  # Even if it looked nothing up.

    def _read_known(self) -> None:
        if self._is_due(self._subject.calls):
            for op_id, read in self._known.items():
                with self._guarded():
                    self._writer.add(op_id, self._subject.calls, read())

    def _tap(self, module: torch.nn.Module) -> Callable[..., Any]:
        """One plain function for all steps, since torch.compile would compile again for each new callable."""
        forward = module.forward

        def tapped(*args: Any, **kwargs: Any) -> Any:
            if is_a_real_lookup():
                self._see(self._ops[module], lambda: lookups.read(module, *args, **kwargs), (*args, *kwargs.values()))
            return forward(*args, **kwargs)

        return tapped

    def _see(self, op_id: str, read: Read, arguments: tuple[Any, ...]) -> None:
        self._known.pop(op_id, None)
        iteration = max(self._subject.calls - 1, self._first)  # In `setup`, the call has not been counted yet.
        if not self._is_due(iteration):
            return
        copy = None
        if not (self._is_timed or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing())):
            with self._guarded():
                copy = read().snapshot()
        versions = [(each, tensors.version(each)) for each in arguments if isinstance(each, torch.Tensor)]
        self._seen.append(_Seen(op_id, iteration, read, versions, copy))

    def _collect(self) -> None:
        all_seen, self._seen = self._seen, []
        uses: Counter[tuple[str, int]] = Counter()
        bags = defaultdict(list)
        for seen in all_seen:
            uses[seen.op_id, seen.iteration] += 1
            with self._guarded():
                kept = self._keep(seen, uses[seen.op_id, seen.iteration])
                if kept and seen.op_id in self._bags:
                    bags[seen.iteration].append((seen.op_id, kept))
        for iteration, parts in bags.items():
            if len(parts) > 1 and iteration not in self._lost:
                with self._guarded():
                    self._writer.add(self._combined_id, iteration, combined(parts))
        if self._writer.pending_bytes > MAX_PENDING_BYTES:
            with self._guarded():
                self._writer.flush()

    def _keep(self, seen: _Seen, use: int) -> Batch | None:
        now = seen.read()
        is_written = any(tensors.version(tensor) != version for tensor, version in seen.versions)
        if is_written or (seen.copy and not now.same_as(seen.copy)):
            self._leaves_inputs = False
        if seen.copy is None and self._leaves_inputs is False:
            self._lost.add(seen.iteration)
            return None
        return self._writer.add(seen.op_id if use == 1 else f"{seen.op_id}.{use}", seen.iteration, seen.copy or now)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """A fault in reporting must not cost the measurement."""
        try:
            yield
        except Exception as error:
            self._fault = self._fault or (str(error) if isinstance(error, GpuperfError) else first_line(error))

    def finish(self, *, any_selected: bool) -> Iterator[Note]:
        with self._guarded():
            self._writer.flush()
        if self._fault and self._is_asked:
            yield note("report-failed", f"a report was not written: {self._fault}")
        elif self._fault:  # A module that was watched unasked may not take what its base class takes.
            yield note("report-skipped", f"a config was not written: {self._fault}")
        if self._strangers:
            yield note("report-unwatched", survey.not_understood(list(dict.fromkeys(self._strangers))))
        if strays := self._writer.out_of_range():
            yield note("ids-out-of-range", strays)
        if self._lost:
            why = "the function changes its lookup's inputs"
            yield note("report-skipped", f"some selected iterations were timed instead of reported, as {why}")
        elif self._ops and any_selected and not (self._writer.files or self._fault):
            text = "no watched lookup ran at a selected iteration; one inside torch.compile cannot be seen"
            yield note("report-empty", text)
