"""The function of a ``benchmark`` test, called as pytest-benchmark would call it."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...timing import compiled
from ...timing.subject import Subject

__tracebackhide__ = True


class Plain(Subject):
    iterations = 1

    def _check_result(self) -> None:
        """A lazy one is noted, not refused, since the test passes without the flag."""

    def settle(self) -> None:
        """Only the last call's result is returned, and while the first's is held, a CUDA graph may not be replayed."""
        super().settle()
        if self.calls == 1 and compiled.awaits_backward():
            self.result = None

    def call_for_result(self) -> None:
        self.calls += 1
        self.result = self._bound()

    def tear_down(self) -> None:
        pass


class Rounds(Plain):
    """One ``call`` is one pedantic round. Setup may supply its arguments, and teardown follows it."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        setup: Callable[[], Any] | None,
        teardown: Callable[..., object] | None,
        iterations: int,
    ) -> None:
        super().__init__(function, args, kwargs, self._stage)
        self.iterations = iterations
        self._setup = setup
        self._teardown = teardown
        self._has_arguments = bool(args or kwargs)
        self._staged = self._used = False
        self._stage()  # Now, so that the workload is described with its real inputs.

    def _stage(self) -> None:
        self.tear_down()
        self.result = None  # Freeing it is not part of the next round.
        if not self._staged and self._setup and (supplied := self._setup()):
            if self._has_arguments:
                raise TypeError("Can't use `args` or `kwargs` if `setup` returns the arguments.")
            self.args, self.kwargs = supplied
            self._bind(functools.partial(self.function, *self.args, **self.kwargs))
        self._staged = True

    def call(self) -> None:
        self.calls += 1
        self._used = True
        bound = self._bound
        for _ in itertools.repeat(None, self.iterations - 1):
            bound()
        self.result = bound()

    call_for_result = call

    def for_counting(self) -> Callable[[], object]:
        result = self.result
        call = super().for_counting()
        self.result = result
        self._used = True
        return call

    def tear_down(self) -> None:
        if self._used:
            self._used = self._staged = False
            if self._teardown:
                self._teardown(*self.args, **self.kwargs)
