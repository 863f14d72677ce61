"""The object behind the ``gpuperf`` fixture."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, TypeVar

import pytest

from .. import settings, values
from ..checks.rules import Rules
from ..errors import GpuperfError, suggest
from ..records import Contest, Measurement
from ..timing.subject import Subject, Unwatched
from . import metrics as user_metrics
from . import options
from .request import Request, submit, unique_name

__tracebackhide__ = True
T = TypeVar("T")
_SOURCE = "gpuperf.measure()"
_KEYWORDS = ("name", "setup", "kwargs", "flops", "nbytes", "reference", "backward", "metrics", *Rules._fields)
BACKWARD = "backward"


class _Comparison(dict[str, Measurement[Any]]):
    def __missing__(self, key: str) -> Measurement[Any]:
        """A backward pass can also be had by the name in its id."""
        name = key.removesuffix(f".{BACKWARD}")
        if name in self and (found := self[name].backward):
            return found
        raise KeyError(key)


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
        flops: float | Literal["auto"] | None = None,
        nbytes: float | None = None,
        versus: Callable[..., object] | None = None,
        min_speedup: float | None = None,
        reference: Callable[..., object] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        ignore: Any = None,
        check: Callable[[Any, Any], object] | None = None,
        backward: bool = False,
        metrics: Mapping[str, Any] | None = None,
        **given: Any,
    ) -> Measurement[T]:
        """Time ``function(*args, **kwargs)`` with settings of its own, and return the measurement.

        ``name`` tells a test's measurements apart. ``setup`` runs before every call, untimed. ``flops`` and ``nbytes``
        are one call's work, and add TFLOP/s and GB/s to the output. ``versus`` is timed in turns with
        ``function``, on the same arguments, and the test is gated on ``min_speedup`` (by default 1) instead of on a
        baseline. What it returns and writes must agree with ``reference`` and ``versus``: as far as rounding allows, or
        by ``rtol`` and ``atol``, or by ``check(actual, expected)``. ``ignore`` leaves out scratch space and padding.
        ``backward`` also times and checks the backward pass. ``metrics`` are numbers, or functions of the
        measurement, to store with it. Any other keyword is a setting.
        """
        with options.as_failure():
            _check_callable("the first argument", function)
            _check_optional(setup=setup, versus=versus, reference=reference)
            if min_speedup is not None and versus is None:
                raise GpuperfError("min_speedup needs versus=, the function to be faster than")
            layer = settings.from_keywords(given, _SOURCE, others=(*_KEYWORDS, "versus", "min_speedup"))
            request = self._request(Subject(function, args, kwargs, setup), name, flops, nbytes, layer, metrics)
            if versus is not None:
                request.versus = Unwatched(versus, args, kwargs, setup)
                request.min_speedup = _optional(values.positive, "min_speedup", min_speedup) or 1.0
            return self._run([request], reference, _rules(rtol, atol, ignore, check), backward)[0]

    def compare(
        self,
        implementations: Mapping[str, Callable[..., Any] | None],
        /,
        *args: Any,
        kwargs: Mapping[str, Any] | None = None,
        name: str | None = None,
        setup: Callable[[], object] | None = None,
        flops: float | Literal["auto"] | None = None,
        nbytes: float | None = None,
        reference: str | Callable[..., object] | None = None,
        rtol: float | None = None,
        atol: float | None = None,
        ignore: Any = None,
        check: Callable[[Any, Any], object] | None = None,
        backward: bool = False,
        metrics: Mapping[str, Any] | None = None,
        **given: Any,
    ) -> dict[str, Measurement[Any]]:
        """Time several implementations in turns on the same arguments, and return their measurements by name.

        Each is an ordinary measurement with a baseline of its own. One given as None is shown as absent. ``reference``
        names the one that the others must be close to, and that speedups are against. The rest is as for ``measure``.
        """
        with options.as_failure():
            present = _present(implementations)
            base = _base(reference, present, implementations)
            reference = present[reference] if isinstance(reference, str) else reference
            _check_optional(setup=setup, reference=reference)
            layer = settings.from_keywords(given, "gpuperf.compare()", others=_KEYWORDS)
            name = _optional(values.text, "name", name)
            requests = []
            for key, function in present.items():
                subject = Subject(function, args, kwargs, setup)
                request = self._request(subject, _within(name, key), flops, nbytes, layer, metrics)
                request.contest = Contest(key, tuple(implementations), base, name=name)
                requests.append(request)
            measurements = self._run(requests, reference, _rules(rtol, atol, ignore, check), backward)
            found = dict(zip(present, measurements, strict=True))
            return _Comparison({key: found.get(key, Measurement(None)) for key in implementations})

    def _request(
        self, subject: Subject, name: object, flops: object, nbytes: object, layer: settings.Layer, metrics: object
    ) -> Request:
        return Request(
            self._item,
            subject,
            unique_name(self._item, self._claim(_optional(values.text, "name", name))),
            "auto" if isinstance(flops, str) and flops == "auto" else _optional(values.positive, "flops", flops),
            _optional(values.positive, "nbytes", nbytes),
            layer,
            metrics={} if metrics is None else user_metrics.checked(metrics),
        )

    def _backward_of(self, request: Request) -> Request:
        """The figures that were given are the forward pass's."""
        from ..timing.backward import Backward

        forward = request.subject
        subject = Backward(forward.function, forward.args, forward.kwargs, forward.setup)
        flops = "auto" if request.flops == "auto" else None
        made = self._request(subject, _within(request.name, BACKWARD), flops, None, request.settings, None)
        made.contest = request.contest and replace(request.contest, backward=True)
        made.rules = request.rules._replace(check=None)
        return made

    def _run(
        self, requests: list[Request], reference: Callable[..., Any] | None, rules: Rules, backward: bool
    ) -> list[Measurement[Any]]:
        is_on = options.is_on(self._item.config)
        if reference is None and requests[0].versus is None and rules._replace(ignore=None) != Rules():
            what = "check needs" if rules.check else "rtol and atol need"
            raise GpuperfError(f"{what} reference=, the function to be close to")
        for request in requests:
            request.rules = rules
        has_arrays = "torch" in sys.modules or "numpy" in sys.modules
        is_checked = reference is not None or (is_on and requests[0].versus is not None)
        shares_inputs = is_checked or backward or (len(requests) > 1 and has_arrays)
        if not (shares_inputs or is_on):
            return submit(*requests)
        from . import checking

        backwards = list(map(self._backward_of, requests)) if backward else []
        return checking.run(requests, backwards, reference, shares_inputs=shares_inputs)

    def _claim(self, name: str | None) -> str | None:
        if name is None and name in self._names:
            raise GpuperfError("a second measurement in one test needs a name: gpuperf.measure(fn, name=...)")
        if name in self._names:
            raise GpuperfError(f"this test already has a measurement named {name!r}; give each its own name")
        self._names.add(name)
        return name


def _optional(parse: Callable[[object], Any], name: str, value: object) -> Any:
    return None if value is None else settings.checked(parse, name, value, _SOURCE)


def _rules(rtol: object, atol: object, ignore: object, check: Callable[[Any, Any], object] | None) -> Rules:
    _check_optional(check=check)
    for each in ignore if isinstance(ignore, (list, tuple)) else [ignore]:
        if isinstance(each, (str, int, float, slice)):
            advice = "as in ignore=[workspace, out[60:]] or ignore=lambda result: result[1]"
            raise GpuperfError(f"ignore= takes the very tensors to leave out, not {each!r}, {advice}")
    return Rules(
        _optional(values.not_negative, "rtol", rtol), _optional(values.not_negative, "atol", atol), ignore, check
    )


def _within(name: str | None, part: str) -> str:
    return f"{name}.{part}" if name else part


def _check_optional(**functions: object) -> None:
    for keyword, value in functions.items():
        if value is not None:
            _check_callable(keyword, value)


def _check_callable(what: str, value: object) -> None:
    if not callable(value):
        raise GpuperfError(f"{what} must be a function, not {type(value).__name__}: pass it without calling it")


def _present(implementations: object) -> dict[str, Callable[..., Any]]:
    if not isinstance(implementations, Mapping):
        raise GpuperfError("compare takes a dict of functions by name, as in compare({'ours': f, 'eager': g}, x)")
    for name, function in implementations.items():
        if not isinstance(name, str) or not name or name != name.strip():
            raise GpuperfError(f"an implementation's name must be text with no space around it, not {name!r}")
        if function is not None:
            _check_callable(f"the implementation {name!r}", function)
    present = {name: function for name, function in implementations.items() if function is not None}
    if not present:
        raise GpuperfError("compare has no implementation to run; skip the test if none is available")
    return present


def _base(reference: object, present: Mapping[str, object], implementations: Mapping[str, object]) -> str:
    """The name of the implementation that speedups are against."""
    if not isinstance(reference, str):
        return next((name for name, function in present.items() if function is reference), next(iter(present)))
    if reference not in present:
        advice = "it is None" if reference in implementations else suggest(reference, present)
        raise GpuperfError(f"reference={reference!r} is not an implementation that can be run; {advice}")
    return reference
