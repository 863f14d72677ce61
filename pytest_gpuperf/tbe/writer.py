"""Writing configs under FBGEMM's file names, up to the limit, without fitting unchanged inputs twice."""

from ..reports import sink
from . import config
from .batch import Batch


class ConfigWriter:
    def __init__(self, target: sink.Sink, limit: int) -> None:
        self._sink, self._limit = target, limit
        self.files = 0
        self.refused = False
        """A config was due after the limit had been reached."""
        self._latest: dict[str, Batch] = {}
        self._fitted: dict[str, tuple[Batch, str]] = {}
        self._pending: list[tuple[str, int, Batch]] = []
        self.pending_bytes = 0

    @property
    def limit_text(self) -> str:
        return f"stopped at report_limit, {self._limit} config files; raise it, or report fewer iterations"

    def has_room(self) -> bool:
        self.refused = self.files + len(self._pending) >= self._limit
        return not self.refused

    def add(self, op_id: str, iteration: int, batch: Batch) -> None:
        if not self.has_room():
            return
        if op_id not in self._latest or not batch.same_as(self._latest[op_id]):
            self._latest[op_id] = batch.snapshot()
            self.pending_bytes += self._latest[op_id].nbytes
        self._pending.append((op_id, iteration, self._latest[op_id]))

    def flush(self) -> None:
        """Write all that can be written, then raise the first fault."""
        pending, self._pending, self.pending_bytes = self._pending, [], 0
        faults = []
        for op_id, iteration, batch in pending:
            try:
                if op_id not in self._fitted or self._fitted[op_id][0] is not batch:
                    self._fitted[op_id] = batch, config.dumps(config.of_batch(batch))
            except Exception as error:
                faults.append(error)
                continue
            self._sink.write(f"tbe-{sink.ranked(op_id)}-config-estimation-{iteration}.json", self._fitted[op_id][1])
            self.files += 1
        if faults:
            raise faults[0]
