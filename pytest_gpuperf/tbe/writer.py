"""Writing configs under FBGEMM's file names, up to the limit, without fitting unchanged inputs twice."""

import functools
from collections import Counter
from dataclasses import dataclass

from .. import units
from ..reports import sink
from .batch import Batch
from .describe import Strays, describe
from .traffic import dumps


@dataclass
class _Copy:
    batch: Batch

    @functools.cached_property
    def fitted(self) -> tuple[str, Strays]:
        traffic, strays = describe(self.batch)
        return dumps(traffic), strays


class ConfigWriter:
    def __init__(self, target: sink.Sink, limit: int) -> None:
        self._sink = target
        self.limit = limit
        self.files = 0
        self.refused = False
        """A config was due after the limit had been reached."""
        self.pending_bytes = 0
        self._pending: list[tuple[str, int, _Copy]] = []
        self._latest: dict[str, _Copy] = {}
        self._ids: Counter[str] = Counter()
        self._strays: Counter[str] = Counter()
        self._first_stray = ""

    def has_room(self) -> bool:
        self.refused = self.files + len(self._pending) >= self.limit
        return not self.refused

    def add(self, op_id: str, iteration: int, batch: Batch) -> Batch | None:
        """Returns the copy that will be fitted."""
        if not self.has_room():
            return None
        copy = self._latest.get(op_id)
        if copy is None or not batch.same_as(copy.batch):
            copy = self._latest[op_id] = _Copy(batch.snapshot())
            self.pending_bytes += sum(getattr(value, "nbytes", 0) for value in vars(copy.batch).values())
        self._pending.append((op_id, iteration, copy))
        return copy.batch

    def flush(self) -> None:
        """Write all that can be fitted, then raise the first fault."""
        pending, self._pending = self._pending, []
        self.pending_bytes = 0
        faults = []
        for op_id, iteration, copy in pending:
            try:
                text, strays = copy.fitted
            except Exception as error:
                faults.append(error)
                continue
            self._sink.write(f"tbe-{sink.ranked(op_id)}-config-estimation-{iteration}.json", text)
            self.files += 1
            self._ids[op_id] += strays.among
            if strays.found and not copy.batch.is_combined:
                self._strays[op_id] += strays.found
                self._first_stray = self._first_stray or f"In {op_id}, {strays.first}"
        if faults:
            raise faults[0]

    def out_of_range(self) -> str:
        """What to say of the reported ids that were, if any were."""
        each = units.some([f"{found} of {self._ids[op_id]} in {op_id}" for op_id, found in self._strays.items()])
        return each and f"ids were out of range, and are reported as row 0: {each}. {self._first_stray}"
