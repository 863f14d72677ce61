"""The object behind the ``gpuperf`` fixture."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import pytest

from .. import settings, values
from ..errors import GpuperfError
from ..records import Measurement
from ..timing.subject import Subject
from .request import Request, submit, unique_name

__tracebackhide__ = True
T = TypeVar("T")
_SOURCE = "gpuperf.measure()"
_KEYWORDS = ("name", "setup", "kwargs", "flops", "nbytes", "versus", "min_speedup")


class GpuperfFixture:
    """Times functions for one test. Use the ``gpuperf`` fixture to get one."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._names: set[str | None] = set()

    def __repr__(self) -> str:
        return "<gpuperf>"

    def __call__(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Time ``function(*args, **kwargs)``, and return what its first call returned."""
        return self.measure(function, *args, kwargs=kwargs).result

    def measure(
        self,
        function: Callable[..., T],
        /,
        *args: Any,
        kwargs: Mapping[str, Any] | None = None,
        name: str | None = None,
        setup: Callable[[], object] | None = None,
        flops: float | None = None,
        nbytes: float | None = None,
        versus: Callable[..., object] | None = None,
        min_speedup: float | None = None,
        **given: Any,
    ) -> Measurement[T]:
        """Time ``function(*args, **kwargs)`` with settings of its own, and return the measurement.

        ``name`` tells a test's measurements apart. ``setup`` runs before every call, untimed. ``flops`` and ``nbytes``
        are one call's work, and add TFLOP/s and GB/s to the output. ``versus`` is timed in turns with
        ``function``, on the same arguments, and the test is gated on ``min_speedup`` (by default 1) instead of on a
        baseline. Any other keyword is a setting.
        """
        try:
            _check_callable("the first argument", function)
            for keyword, value in (("setup", setup), ("versus", versus)):
                if value is not None:
                    _check_callable(keyword, value)
            if min_speedup is not None and versus is None:
                raise GpuperfError("min_speedup needs versus=, the function to be faster than")
            request = Request(
                self._item,
                Subject(function, args, kwargs, setup),
                unique_name(self._item, self._claim(_optional(values.text, "name", name))),
                _optional(values.positive, "flops", flops),
                _optional(values.positive, "nbytes", nbytes),
                settings.from_keywords(given, _SOURCE, others=_KEYWORDS),
                None if versus is None else Subject(versus, args, kwargs, setup),
                None if versus is None else _optional(values.positive, "min_speedup", min_speedup) or 1.0,
            )
            return submit(request)
        except GpuperfError as error:
            message = f"gpuperf: {error}"
        pytest.fail(message, pytrace=False)

    def _claim(self, name: str | None) -> str | None:
        if name is None and name in self._names:
            raise GpuperfError("a second measurement in one test needs a name: gpuperf.measure(fn, name=...)")
        if name in self._names:
            raise GpuperfError(f"this test already has a measurement named {name!r}; give each its own name")
        self._names.add(name)
        return name


def _optional(parse: Callable[[object], Any], name: str, value: object) -> Any:
    return None if value is None else settings.checked(parse, name, value, _SOURCE)


def _check_callable(what: str, value: object) -> None:
    if not callable(value):
        raise GpuperfError(f"{what} must be a function, not {type(value).__name__}: pass it without calling it")
