"""Which iterations are reported. Iterations count from 0."""

import hashlib

from ..errors import GpuperfError
from ..settings import Settings

FIRST = 10
EVERY = 100


class Schedule:
    def __init__(self, settings: Settings) -> None:
        given = (settings.report_interval, settings.report_start, settings.report_end, settings.report_probability)
        self._default = all(value is None for value in given)
        self._interval = settings.report_interval or 1
        self._start = settings.report_start or 0
        self._end = None if settings.report_end == -1 else settings.report_end
        self._probability = settings.report_probability
        self._seed = settings.report_seed
        if self._end is not None and self._end < self._start:
            raise GpuperfError(f"report_end {self._end} is before report_start {self._start}; -1 means no end")

    def selects(self, iteration: int) -> bool:
        if self._default:
            return iteration < FIRST or iteration % EVERY == 0
        if iteration < self._start or (self._end is not None and iteration > self._end):
            return False
        return (iteration - self._start) % self._interval == 0 and self._drawn(iteration)

    def _drawn(self, iteration: int) -> bool:
        """A hash, not a generator, so that the choice does not depend on which iterations were asked about before."""
        if self._probability is None:
            return True
        digest = hashlib.blake2b(f"{self._seed} {iteration}".encode(), digest_size=6).digest()
        return int.from_bytes(digest, "big") < self._probability * 2**48
