"""Taking over the ``benchmark`` fixture, so that its tests are timed and gated with no edit."""

import contextlib
import dataclasses
import functools
import gc
import json
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import pytest

from ...settings import Given
from .. import selection
from ..payload import Payload
from ..request import submit, unique_name
from . import publishing
from .flags import session_of
from .requests import BenchmarkRequest
from .subjects import Plain, Rounds

__tracebackhide__ = True
_FIXTURES = pytest.StashKey[dict[str, Any]]()
"""A test's fixtures, by the id of each measurement that they made."""


class Adopter:
    """Takes over each ``benchmark`` fixture in place: pytest-benchmark accepts no other object under that name."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._sent: Payload | None = None
        # Under xdist it switches itself off as it starts, and then refuses --benchmark-only.
        self._only = config.getoption("benchmark_only", False)
        if self._only:
            config.option.benchmark_only = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        theirs = session_of(session.config)
        if theirs is None:
            return
        theirs.disabled = theirs.xdist_warning = False
        if self._only:
            theirs.skip = False
            theirs.only = session.config.option.benchmark_only = True
        if hasattr(session.config, "workerinput"):
            theirs.json = theirs.save = theirs.autosave = theirs.compare_fail = None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, Any, Any]:
        value = yield
        if session_of(request.config) and isinstance(request.node, pytest.Item):
            from pytest_benchmark.fixture import BenchmarkFixture

            kind: Any = type(value)  # Asking the value itself would wake a lazy one.
            if issubclass(kind, BenchmarkFixture) and not issubclass(kind, _Adopted):
                value.__class__ = _adopted(kind)
                value._gpuperf_item = request.node
                value._gpuperf_names = set()
                value._gpuperf_original = id(value)
        return value

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """Add ``group`` and ``extra_info``, which the test and its fixtures may change until the end."""
        report = yield
        if report.when == "teardown" and selection.is_benchmark(item):
            publishing.attach(item, item.stash.get(_FIXTURES, {}), report)
        if _FIXTURES not in item.stash:
            return report
        fixtures = item.stash[_FIXTURES]
        if report.when == "teardown":
            del item.stash[_FIXTURES]
            payload = self._sent and dataclasses.replace(self._sent, gated=False)
            self._sent = None
        elif payload := Payload.on(report):
            self._sent = payload
        if payload:
            results = (dataclasses.replace(each, **_labels(fixtures.get(each.id))) for each in payload.results)
            dataclasses.replace(payload, results=tuple(results)).attach(report)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        publishing.take(self._config, report)


def _labels(fixture: Any) -> dict[str, Any]:
    if fixture is None:
        return {}
    return {"group": None if fixture.group is None else str(fixture.group), "extra_info": _plain(fixture.extra_info)}


@functools.cache
def _adopted(kind: type) -> type:
    return type(kind.__name__, (_Adopted, kind), {})


class _Adopted:
    def _raw(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        marker = self._gpuperf_item.get_closest_marker("benchmark")
        given = marker.kwargs if marker else {}
        defaults: dict[str, Any] = {}
        if "max_time" in given or self._max_time != 1:
            defaults |= {"max_ms": self._max_time * 1000}
        if self._warmup:
            defaults |= {"warmup_iters": self._warmup, "warmup_ms": self._max_time * 1000}
        elif "warmup" in given:
            defaults |= {"warmup_iters": 0}
        return _measure(self, Plain(function, args, kwargs), rounds=self._min_rounds, defaults=defaults)

    def _raw_pedantic(
        self: Any,
        target: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., object] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> Any:
        counts = (("iterations", iterations, 1), ("rounds", rounds, 1), ("warmup_rounds", warmup_rounds, 0))
        for name, count, least in counts:
            if not isinstance(count, int) or count < least:
                raise ValueError(f"`{name}` must be a whole number of {least} or more.")
        if iterations > 1 and setup:
            raise ValueError("`setup` runs once a round, so it cannot go with more than 1 `iterations`.")
        subject = Rounds(target, args, kwargs or {}, setup, teardown, iterations)
        fixed = {"warmup_iters": Given(warmup_rounds, "pedantic"), "max_iters": Given(rounds, "pedantic")}
        return _measure(self, subject, rounds=rounds, settings=fixed)


def _measure(fixture: Any, subject: Plain, **given: Any) -> Any:
    from pytest_benchmark.fixture import PauseInstrumentation

    item = fixture._gpuperf_item
    name = unique_name(item, _name(fixture))
    request = BenchmarkRequest(item=item, subject=subject, name=name, fixture=fixture, **given)
    item.stash.setdefault(_FIXTURES, {})[request.id] = fixture
    with contextlib.ExitStack() as stack, request.untraced:
        if fixture._disable_gc and gc.isenabled():
            gc.disable()
            stack.callback(gc.enable)
        request.untraced.enter_context(PauseInstrumentation())
        (measurement,) = submit(request)
    subject.tear_down()
    fixture.disabled = not measurement.measured  # By that, tests know whether there are stats.
    if measurement.measured:
        fixture.stats = publishing.stats(fixture, subject.iterations, measurement, item.config)
        if fixture.cprofile:
            fixture._save_cprofile(request.profile)
            item.config.stash.setdefault(publishing.PROFILES, {})[request.id] = fixture.stats.cprofile_stats
    return subject.result


def _name(fixture: Any) -> str | None:
    """Some suites reset or copy the fixture to time several things in one test, and may rename it each time."""
    item, used = fixture._gpuperf_item, fixture._gpuperf_names
    if fixture.fullname.startswith(f"{item.nodeid}::"):  # That is its id in pytest-benchmark's files.
        own = fixture.fullname.removeprefix(f"{item.nodeid}::")
    else:
        is_one_of_several = used or id(fixture) != fixture._gpuperf_original
        own = fixture.name.removeprefix(f"{item.name}::") if is_one_of_several and fixture.name != item.name else None
    name = own if own not in used else str(len(used) + 1)
    used.add(name)
    return name


def _plain(value: Any, depth: int = 16) -> Any:
    """``extra_info`` as strict JSON. What JSON cannot hold becomes text."""
    value = value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = vars(value)
    if depth and isinstance(value, Mapping):
        return {str(key): _plain(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, (list, tuple)):
        return [_plain(item, depth - 1) for item in value]
    if not isinstance(value, (Mapping, list, tuple)):
        with contextlib.suppress(TypeError, ValueError):
            return json.loads(json.dumps(value, allow_nan=False))
    return str(value)
