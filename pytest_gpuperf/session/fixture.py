"""The object behind the ``gpuperf`` fixture."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import pytest

from .. import settings, values
from ..errors import GpuperfError
from ..records import Measurement
from ..timing.subject import Subject
from . import selection

T = TypeVar("T")
_SOURCE = "gpuperf.measure()"
_KEYWORDS = ("name", "setup", "kwargs", "flops", "nbytes", "versus", "min_speedup")


@dataclass(frozen=True)
class Request:
    """One call of the fixture, checked."""

    item: pytest.Item
    subject: Subject
    name: str | None = None
    flops: float | None = None
    nbytes: float | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    versus: Subject | None = None
    min_speedup: float = 1.0
    # The rest is for the stock ``benchmark`` fixture.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    """Settings that hold where no source gives them."""
    timer: tuple[str, Callable[[Callable[[], None]], float]] | None = None
    after: Callable[[], None] | None = None
    """Makes any further calls, once the verdict is in."""
    spare_calls: bool = False
    """The test chose its number of calls, so more are made only to confirm a failure."""
    labels: Callable[[], Mapping[str, Any]] = dict
    """Fields of the result that the test may still change."""

    @property
    def id(self) -> str:
        nodeid = selection.plain_id(self.item.config, self.item.nodeid)
        return nodeid if self.name is None else f"{nodeid}::{self.name}"


class Measurer(Protocol):
    def measure(self, request: Request) -> Measurement[Any]: ...


MEASURER = pytest.StashKey[Measurer]()
"""Absent while the plugin is off."""


def call_once(request: Request) -> Measurement[Any]:
    __tracebackhide__ = True
    request.subject.prepare()
    request.subject.call()
    return Measurement(request.subject.result)


def submit(request: Request) -> Measurement[Any]:
    __tracebackhide__ = True
    measurer = request.item.config.stash.get(MEASURER, None)
    try:
        measurement = call_once(request) if measurer is None else measurer.measure(request)
    except GpuperfError as error:
        message = f"gpuperf: {error}"
    else:
        request.subject.finish()
        return measurement
    pytest.fail(message, pytrace=False)


class GpuperfFixture:
    """Times functions for one test. Use the ``gpuperf`` fixture to get one."""

    def __init__(self, item: pytest.Item) -> None:
        self._item = item
        self._names: set[str | None] = set()

    def __repr__(self) -> str:
        return "<gpuperf>"

    def __call__(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Time ``function(*args, **kwargs)``, and return what its first call returned."""
        __tracebackhide__ = True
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
        __tracebackhide__ = True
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
                self._claim(_optional(values.text, "name", name)),
                _optional(values.positive, "flops", flops),
                _optional(values.positive, "nbytes", nbytes),
                settings.from_keywords(given, _SOURCE, others=_KEYWORDS),
                None if versus is None else Subject(versus, args, kwargs, setup),
                _optional(values.positive, "min_speedup", min_speedup) or 1.0,
            )
            return submit(request)
        except GpuperfError as error:
            message = f"gpuperf: {error}"
        pytest.fail(message, pytrace=False)

    def _claim(self, name: str | None) -> str | None:
        if name in self._names:
            raise GpuperfError(
                "a second measurement in one test needs a name: gpuperf.measure(fn, name=...)"
                if name is None
                else f"this test already has a measurement named {name!r}; give each its own name"
            )
        self._names.add(name)
        return name


def _optional(parse: Callable[[object], Any], name: str, value: object) -> Any:
    return None if value is None else settings.checked(parse, name, value, _SOURCE)


def _check_callable(what: str, value: object) -> None:
    if not callable(value):
        raise GpuperfError(f"{what} must be a function, not {type(value).__name__}: pass it without calling it")
