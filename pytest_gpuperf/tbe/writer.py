"""Writing configs under FBGEMM's file names, up to the limit, without fitting unchanged inputs twice."""

from collections import Counter
from typing import NamedTuple

from .. import units
from ..reports import sink
from . import config
from .batch import Batch, check


class _Fitted(NamedTuple):
    batch: Batch
    text: str
    ids: int
    strays: int
    first_stray: str


class Strays:
    """The ids that were out of range, among those that were reported."""

    def __init__(self) -> None:
        self._strays: Counter[str] = Counter()
        self._ids: Counter[str] = Counter()
        self._first = ""

    def add(self, op_id: str, ids: int, strays: int, first: str) -> None:
        self._ids[op_id] += ids
        if strays:
            self._strays[op_id] += strays
            self._first = self._first or f"In {op_id}, {first}"

    def __bool__(self) -> bool:
        return bool(self._strays)

    def __str__(self) -> str:
        each = [f"{strays} of {self._ids[op_id]} in {op_id}" for op_id, strays in self._strays.items()]
        return f"ids were out of range, and are reported as row 0: {units.some(each)}. {self._first}"


class ConfigWriter:
    def __init__(self, target: sink.Sink, limit: int) -> None:
        self._sink, self._limit = target, limit
        self.files = 0
        self.refused = False
        """A config was due after the limit had been reached."""
        self._latest: dict[str, Batch] = {}
        self._fitted: dict[str, _Fitted] = {}
        self._pending: list[tuple[str, int, Batch]] = []
        self.pending_bytes = 0
        self.strays = Strays()

    @property
    def limit_text(self) -> str:
        return f"stopped at report_limit, {self._limit} config files; raise it, or report fewer iterations"

    def has_room(self) -> bool:
        self.refused = self.files + len(self._pending) >= self._limit
        return not self.refused

    def add(self, op_id: str, iteration: int, batch: Batch) -> Batch | None:
        """Returns the copy that will be fitted."""
        if not self.has_room():
            return None
        if op_id not in self._latest or not batch.same_as(self._latest[op_id]):
            self._latest[op_id] = batch.snapshot()
            self.pending_bytes += self._latest[op_id].nbytes
        self._pending.append((op_id, iteration, self._latest[op_id]))
        return self._latest[op_id]

    def flush(self) -> None:
        """Write all that can be written, then raise the first fault."""
        pending, self._pending, self.pending_bytes = self._pending, [], 0
        faults = []
        for op_id, iteration, batch in pending:
            try:
                if op_id not in self._fitted or self._fitted[op_id].batch is not batch:
                    self._fitted[op_id] = _fit(batch)
            except Exception as error:
                faults.append(error)
                continue
            fitted = self._fitted[op_id]
            self._sink.write(f"tbe-{sink.ranked(op_id)}-config-estimation-{iteration}.json", fitted.text)
            self.files += 1
            if not batch.is_combined:
                self.strays.add(op_id, fitted.ids, fitted.strays, fitted.first_stray)
        if faults:
            raise faults[0]


def _fit(batch: Batch) -> _Fitted:
    checked = check(batch)
    text = config.dumps(config.of_checked(checked))
    return _Fitted(batch, text, checked.indices.size, checked.strays, checked.first_stray)
