"""Which iteration of a training job a lookup's call belongs to, and under what name it is reported."""

import functools
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from . import batch
from .batch import Batch
from .capture import Capture


@dataclass(eq=False)
class _Step:
    iteration: int
    is_selected: bool
    is_open: bool = True
    uses: dict[str, int] = field(default_factory=dict)
    late: set[str] = field(default_factory=set)
    """Ops that were called between its end and the next step, as from a loss function. Each is reported once."""
    bags: list[tuple[Hashable, Batch]] = field(default_factory=list)


class Steps:
    """Until a step has begun, each op counts its own calls. Threads can be in different steps."""

    def __init__(self, capture: Capture, combined: str) -> None:
        """``combined`` is the op id of a step's bags taken together."""
        self._capture = capture
        self._combined = combined
        self._name = functools.cache(capture.name)
        self._numbers = itertools.count()
        self._of_thread = threading.local()
        self._latest: _Step | None = None
        self._capturing: set[_Step] = set()
        self._calls: Counter[str] = Counter()
        self._same_call: dict[Hashable, tuple[int, Batch]] = {}
        self.bags = 0
        """How many bags are watched."""

    @property
    def _step(self) -> _Step | None:
        return getattr(self._of_thread, "step", self._latest)

    @property
    def is_in_step(self) -> bool:
        return self._step is not None and self._step.is_open

    @property
    def is_idle(self) -> bool:
        """No call can be reported before another step begins."""
        return self._latest is not None and not (self._latest.is_selected or self._capturing)

    @property
    def is_uneven(self) -> bool:
        return self._latest is None and len(set(self._calls.values())) > 1

    def begin(self) -> bool:
        """Returns whether the step is selected."""
        last = getattr(self._of_thread, "step", None)
        iteration = next(self._numbers)
        if last and last.is_selected:
            self.end()
        if self._capture.wants(iteration):
            step = _Step(iteration, is_selected=True)
            self._capturing.add(step)
        elif last and not last.is_selected:  # Most steps come this way, with cold caches that make every line count.
            step = last
            step.is_open = True
        else:
            step = _Step(iteration, is_selected=False)
        self._of_thread.step = self._latest = step
        return step.is_selected

    def end(self) -> None:
        step = self._step
        if step and step.is_open:
            step.is_open = False
            self._capturing.discard(step)
            self._combine(step.iteration, step.bags)
            step.bags.clear()

    def see(self, op_id: str, read: Callable[[], Batch], bag: Hashable = None, iteration: int | None = None) -> None:
        """``bag`` is the module, if it is one whose calls are combined."""
        with self._capture.lock:
            step = self._step
            if iteration is not None or step is None:
                self._count(op_id, read, bag, self._calls[op_id] if iteration is None else iteration)
            elif step.is_selected and op_id not in step.late:
                if not step.is_open:
                    step.late.add(op_id)
                use = step.uses[op_id] = step.uses.get(op_id, 0) + 1
                copy = self._capture.write(op_id if use == 1 else self._name(f"{op_id}.{use}"), step.iteration, read)
                if copy and bag is not None and step.is_open:
                    step.bags.append((bag, copy))

    def _count(self, op_id: str, read: Callable[[], Batch], bag: Hashable, iteration: int) -> None:
        self._calls[op_id] = iteration + 1
        copy = self._capture.write(op_id, iteration, read) if self._capture.wants(iteration) else None
        if copy and bag is not None:
            self._same_call[bag] = iteration, copy
            bags = [(each, its) for each, (at, its) in self._same_call.items() if at == iteration]
            if len(bags) == self.bags:
                self._combine(iteration, bags)

    def _combine(self, iteration: int, bags: list[tuple[Hashable, Batch]]) -> None:
        if len(bags) > 1:
            self._capture.write(self._name(self._combined), iteration, lambda: batch.combined(bags))
