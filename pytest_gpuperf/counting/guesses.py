"""Where values are not real: which reads of one may have decided what a call does."""

import dis
import functools
from collections.abc import Callable, Iterator
from types import CodeType, FrameType

from .sources import Sources
from .tally import Site, Tally

_ONLY_READ = ("item", "to", "copy_", "equal")
"""Any other operator that reads a value back does so to shape its own work."""
_OF_COUNTING = ("torch._ops", "pytest_gpuperf.counting.mode", "pytest_gpuperf.counting.stack", __name__)
_JUMPS = frozenset((*dis.hasjrel, *dis.hasjabs))


class Guesses:
    """A read is harmless only if nothing follows it: no branch, no operator and no call of the project's."""

    def __init__(self, tally: Tally, project: Sources, reads: Callable[[], int]) -> None:
        self._tally = tally
        self._project = project
        self.reads = reads
        self._last: tuple[Site, int] | None = None

    def read(self, site: Site, operator: str, frame: FrameType) -> None:
        if operator not in _ONLY_READ or any(_has_branch(each.f_code, each.f_lasti) for each in self._callers(frame)):
            site.counts["guesses"] = 1
        self._last = site, self._progress()

    def settle(self) -> None:
        if self._last and self._progress() > self._last[1]:
            self._last[0].counts["guesses"] = 1

    def forget(self) -> None:
        self._last = None

    def _progress(self) -> int:
        return sum(self._tally.total(name) for name in ("operators", "kernels", "own_calls", "graph_calls"))

    def _callers(self, frame: FrameType | None) -> Iterator[FrameType]:
        """The one that asked, and those of the project's inside the call."""
        while frame and frame.f_globals.get("__name__") in _OF_COUNTING:
            frame = frame.f_back
        asker = frame
        while frame and frame.f_globals.get("__name__") != "pytest_gpuperf.counting.counter":
            if frame is asker or self._project.function(frame).is_own:
                yield frame
            frame = frame.f_back


@functools.cache
def _has_branch(code: CodeType, offset: int) -> bool:
    """From ``offset`` on, short of the handlers that follow the last ``return``."""
    steps = [step for step in dis.get_instructions(code) if step.offset >= offset]
    last = max((place for place, step in enumerate(steps) if step.opname.startswith("RETURN")), default=len(steps))
    return any(step.opcode in _JUMPS for step in steps[:last])
