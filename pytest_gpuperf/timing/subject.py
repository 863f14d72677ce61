"""The user's function with its arguments. Every call goes through here, so none is hidden from the count."""

import functools
import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import TYPE_CHECKING, Any

from .. import clock
from ..errors import GpuperfError
from . import compiled
from .lockstep import Lockstep

if TYPE_CHECKING:
    from .unfinished import Unfinished

__tracebackhide__ = True
NOT_RUN = (CoroutineType, GeneratorType, AsyncGeneratorType)


class Onlooker:
    """Is told of a subject's first call, outside any sample."""

    def before_first(self) -> None:
        """Setup has run."""

    def after_first(self) -> None:
        """Nothing has run since."""


class Subject:
    after_setup: Callable[[], None] | None = None
    on_turn: Callable[[], None] | None = None
    """Puts back what another subject has changed."""
    between_calls: Callable[[], None] | None = None
    onlooker: Onlooker | None = None
    lockstep = Lockstep()

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], object] | None = None,
    ) -> None:
        self.function = function
        self.args = tuple(args)
        self.kwargs = dict(kwargs or {})
        self.setup = setup
        self._unfinished: Unfinished | None = None
        self.is_warm = False
        self.calls = 0
        self.counted_calls = 0
        """Those made in order to count its work. They are no iterations, so ``calls`` leaves them out."""
        self.result: Any = None
        """What the first call returned, which is what the test would see with the plugin off."""
        self.kept: list[Any] | None = None
        """While this is a list, it holds what the latest call returned."""
        self.compile_s: float | None = None
        self.graph_breaks: tuple[str, ...] = ()
        self.hit_limit = False
        """Its first call was the one that hit torch.compile's recompile limit."""
        self._has_told = False
        self._bind(functools.partial(function, *args, **self.kwargs) if args or kwargs else function)

    def settle(self) -> None:
        """Have the first call's result looked at, if that is due."""
        if self.between_calls is not None:
            self.between_calls()
        if self.calls == 1 and self.onlooker and not self._has_told:
            self._has_told = True
            self.onlooker.after_first()

    def replace_result(self, result: Any) -> None:
        self.result, self._has_told = result, False

    def take_turn(self) -> None:
        self.settle()
        self.lockstep.turn_of(self)
        if self.on_turn is not None:
            self.on_turn()
        self._bind(self._plain)

    def _bind(self, plain: Callable[[], Any]) -> None:
        """Have calls call this, and end the communication that it leaves. Warmup shows whether there is any."""
        self._plain = self._bound = plain
        if self._unfinished is None and not self.calls and _has_process_group():
            from .unfinished import Unfinished

            self._unfinished = Unfinished()
        is_known = bool(self.is_warm and self.calls)
        if self._unfinished and (self._unfinished.is_left or not is_known):
            self._bound = functools.partial(self._unfinished.call, plain, is_known)

    def prepare(self) -> None:
        self.take_turn()
        if self.setup is not None:
            self.lockstep.turn_of(None)
            self.setup()
            self.lockstep.turn_of(self)
            self._bind(self._plain)
        if self.after_setup is not None:
            self.after_setup()
        if self.onlooker and not self.calls:
            self.onlooker.before_first()

    def call(self) -> None:
        self.calls += 1
        if self.calls == 1:
            self._call_first()
        elif self.kept is None:
            self._bound()
        else:
            self.kept[:] = [self._bound()]

    def for_counting(self) -> Callable[[], object]:
        """Get ready for one call of the user's function, and return what makes it."""
        self.is_warm = True
        self.prepare()
        self.counted_calls += 1
        return self._bound

    def returned(self) -> Any:
        """Make a call, and return what it does."""
        self.kept = kept = list[Any]()
        try:
            self.call()
        finally:
            self.kept = None
        return kept[0] if kept else self.result

    def _call_first(self) -> None:
        graphs, breaks, limits = compiled.graphs(), compiled.breaks(), compiled.limits_hit()
        began = clock.real_now()
        self.result = self._bound()
        self.hit_limit = compiled.limits_hit() > limits
        if compiled.graphs() > graphs:
            self.compile_s = clock.real_now() - began
            self.graph_breaks = tuple(compiled.breaks() - breaks)[: compiled.MAX_BREAKS]
        self._check_result()

    def _check_result(self) -> None:
        if isinstance(self.result, NOT_RUN):
            getattr(self.result, "close", bool)()
            problem = f"the function returned a {type(self.result).__name__}, so its work has not run"
            raise GpuperfError(f"{problem} and cannot be timed; pass a function that runs it to the end")

    def repeat(self, times: int) -> None:
        """Call with as little overhead as Python allows. The first call must have been made."""
        self.calls += times
        bound = self._bound
        for _ in itertools.repeat(None, times if self.kept is None else times - 1):
            bound()
        if self.kept is not None:
            self.kept[:] = [bound()]


class Unwatched(Subject):
    """Nobody wants its result. While that was held, ``mode="reduce-overhead"`` would replay no function's graph."""

    def _check_result(self) -> None:
        super()._check_result()
        self.result = None


def _has_process_group() -> bool:
    distributed = sys.modules.get("torch.distributed")
    return bool(distributed and distributed.is_available() and distributed.is_initialized())
