"""A subject in pedantic rounds: setup may supply each round's arguments, and teardown follows each round."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .subject import Subject


class Rounds(Subject):
    """One ``call`` is one round, and ``result`` is the last one's."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        setup: Callable[[], Any] | None,
        teardown: Callable[..., object] | None,
        iterations: int,
    ) -> None:
        __tracebackhide__ = True
        super().__init__(function, args, kwargs, self._stage)
        self.iterations, self._setup, self._teardown = iterations, setup, teardown
        self._has_arguments = bool(args or kwargs)
        self._staged = self._used = False
        self._stage()  # Now, so that the workload is described with its real inputs.

    def _stage(self) -> None:
        __tracebackhide__ = True
        self.finish()
        self.result = None  # Freeing it is not part of the next round.
        if not self._staged and self._setup and (supplied := self._setup()):
            if self._has_arguments:
                raise TypeError("Can't use `args` or `kwargs` if `setup` returns the arguments.")
            self.args, self.kwargs = supplied
            self._bound = functools.partial(self.function, *self.args, **self.kwargs)
        self._staged = True

    def call(self) -> None:
        __tracebackhide__ = True
        self.calls += 1
        self._used, bound = True, self._bound
        for _ in itertools.repeat(None, self.iterations - 1):
            bound()
        self.result = bound()

    call_for_result = call

    def finish(self) -> None:
        __tracebackhide__ = True
        if self._used:
            self._used = self._staged = False
            if self._teardown:
                self._teardown(*self.args, **self.kwargs)
