"""The user's function with its arguments. Every call goes through here, so none is hidden from the count."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from types import AsyncGeneratorType, CoroutineType, GeneratorType
from typing import Any

from ..errors import GpuperfError

__tracebackhide__ = True
NOT_RUN = (CoroutineType, GeneratorType, AsyncGeneratorType)


class Subject:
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
        if self.setup is not None:
            self.setup()
        if self.after_setup is not None:
            self.after_setup()

    def call(self) -> None:
        self.calls += 1
        if self.calls > 1:
            self._bound()
            return
        self.result = self._bound()
        self._check_result()

    def _check_result(self) -> None:
        if isinstance(self.result, NOT_RUN):
            getattr(self.result, "close", bool)()
            problem = (
                f"the function returned a {type(self.result).__name__}, so its work has not run and cannot be timed"
            )
            raise GpuperfError(f"{problem}; pass a function that runs it to the end")

    def repeat(self, times: int) -> None:
        """Call with as little overhead as Python allows. The first call must have been made."""
        self.calls += times
        bound = self._bound
        for _ in itertools.repeat(None, times):
            bound()
