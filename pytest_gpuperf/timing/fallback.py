"""Noticing a compiled function that runs eagerly, because ``torch.compile`` has hit its recompile limit."""

from collections.abc import Callable

from ..notes import note
from ..records import Note
from . import compiled
from .subject import Subject

__tracebackhide__ = True


class Fallback:
    """Dynamo counts only the call that hits the limit. After that, an untimed call has to be profiled."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self._eager = subject, list[str]()
        self._has_looked = False

    @property
    def is_possible(self) -> bool:
        return not self._has_looked and compiled.limits_hit() > 0

    def watch(self, call: Callable[[], object]) -> None:
        self._has_looked, self._eager = True, compiled.run_eagerly(call)

    def notes(self) -> list[Note]:
        if not (self._eager or self._subject.hit_limit):
            return []
        name, advice = next(iter(self._eager), "a function"), "call torch.compiler.reset() at the start of the test"
        return [note("not-compiled", f"{name} ran eagerly, as torch.compile hit its recompile limit; {advice}")]
