"""The user's function with its arguments. Every call goes through here, so none is hidden from the count."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import GpuperfError


class Subject:
    iterations = 1
    """How many of the user's calls one ``call`` makes."""
    least_samples = 1
    may_be_lazy = False
    """Whether the function may return a generator or a coroutine, whose work is then not timed."""
    after_setup: Callable[[], None] | None = None

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], object] | None = None,
    ) -> None:
        self.function, self.args, self.kwargs, self.setup = function, tuple(args), dict(kwargs or {}), setup
        self._bound = functools.partial(function, *args, **self.kwargs) if args or kwargs else function
        self.calls = 0
        self.result: Any = None
        """What the first call returned, which is what the test would see with the plugin off."""

    def prepare(self) -> None:
        __tracebackhide__ = True
        if self.setup is not None:
            self.setup()
        if self.after_setup is not None:
            self.after_setup()

    def call(self) -> None:
        __tracebackhide__ = True
        self.calls += 1
        if self.calls > 1:
            self._bound()
            return
        self.result = self._bound()
        if not self.may_be_lazy and (inspect.iscoroutine(self.result) or inspect.isgenerator(self.result)):
            self.result.close()
            raise GpuperfError(
                f"the function returned a {type(self.result).__name__}, so its work has not run and cannot be timed; "
                "pass a function that runs it to the end"
            )

    def call_for_result(self) -> None:
        __tracebackhide__ = True
        self.calls += 1
        self.result = self._bound()

    def finish(self) -> None:
        """Called once the last call has been made."""

    def repeat(self, times: int) -> None:
        """Call with as little overhead as Python allows. The first call must have been made."""
        __tracebackhide__ = True
        self.calls += times
        bound = self._bound
        for _ in itertools.repeat(None, times):
            bound()
