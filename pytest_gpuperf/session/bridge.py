"""Everything that touches pytest-benchmark, including all use of its private names."""

from __future__ import annotations

import contextlib
import cProfile
import dataclasses
import functools
import gc
import itertools
import json
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, cast

import pytest

from ..errors import GpuperfError
from ..records import Result
from ..timing.rounds import Rounds
from ..timing.subject import Subject
from .fixture import Request, submit

_TABLE_OPTIONS = ("compare", "columns", "histogram", "verbose", "cprofile")
_EXTRA = ("kernel", "method", "l2", "verdict", "reason", "ratio", "host_s", "peak_bytes", "tflops", "gbps")
_PROFILES = pytest.StashKey[dict[str, Any]]()


def _session(config: pytest.Config) -> Any:
    return getattr(config, "_benchmarksession", None)  # Absent under -p no:benchmark.


def refuse_conflicts(config: pytest.Config) -> None:
    if config.getoption("benchmark_disable", False) and not config.getoption("benchmark_enable", False):
        raise GpuperfError(
            "--benchmark-disable (perhaps from addopts) asks for no timing, and --gpuperf for timing; "
            "add --benchmark-enable, or drop one of the two"
        )
    if config.getoption("codspeed", False):
        raise GpuperfError("--codspeed and --gpuperf both take over timing; run them one at a time")


class Adopter:
    """Takes over each ``benchmark`` fixture in place: pytest-benchmark accepts no other object under that name."""

    def __init__(self, config: pytest.Config) -> None:
        # Under xdist it switches itself off as it starts, and then refuses --benchmark-only.
        self._only = config.getoption("benchmark_only", False)
        if self._only:
            config.option.benchmark_only = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        if (theirs := _session(session.config)) is None:
            return
        theirs.disabled = theirs.xdist_warning = False
        if self._only:
            theirs.skip, theirs.only, session.config.option.benchmark_only = False, True, True
        if hasattr(session.config, "workerinput"):
            theirs.json = theirs.save = theirs.autosave = theirs.compare_fail = None

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, request: pytest.FixtureRequest) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        value = yield
        if _session(request.config) and isinstance(request.node, pytest.Item):
            from pytest_benchmark.fixture import BenchmarkFixture

            if issubclass(kind := type(value), BenchmarkFixture) and not issubclass(kind, _Adopted):
                value.__class__, value._gpuperf_item, value._gpuperf_names = (
                    _adopted(cast("Any", kind)),
                    request.node,
                    set(),
                )
        return value


@functools.cache
def _adopted(kind: type) -> type:
    return type(kind.__name__, (_Adopted, kind), {})


class _Adopted:
    def _raw(self: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        subject, marker = Subject(function, args, kwargs), self._gpuperf_item.get_closest_marker("benchmark")
        given = marker.kwargs if marker else {}
        defaults: dict[str, Any] = (
            {"max_ms": self._max_time * 1000} if "max_time" in given or self._max_time != 1 else {}
        )
        if self._warmup:
            defaults |= {"warmup_iters": self._warmup, "warmup_ms": self._max_time * 1000}
        elif "warmup" in given:
            defaults |= {"warmup_iters": 0}
        subject.least_samples, subject.may_be_lazy = self._min_rounds, True
        return _measure(self, subject, {}, defaults)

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
        __tracebackhide__ = True
        for name, count, least in (
            ("iterations", iterations, 1),
            ("rounds", rounds, 1),
            ("warmup_rounds", warmup_rounds, 0),
        ):
            if not isinstance(count, int) or count < least:
                raise ValueError(f"`{name}` must be a whole number of {least} or more.")
        if iterations > 1 and setup:
            raise ValueError("`setup` runs once a round, so it cannot go with more than 1 `iterations`.")
        subject = Rounds(target, args, kwargs or {}, setup, teardown, iterations)
        subject.least_samples = rounds
        return _measure(self, subject, {"warmup_iters": warmup_rounds, "max_iters": rounds}, {})


def _measure(fixture: Any, subject: Subject, fixed: Mapping[str, Any], defaults: Mapping[str, Any]) -> Any:
    __tracebackhide__ = True
    from pytest_benchmark.fixture import PauseInstrumentation

    item, pedantic, profile = fixture._gpuperf_item, isinstance(subject, Rounds), cProfile.Profile()

    untraced = contextlib.ExitStack()

    def last_call() -> None:
        """As without the flag, the result is that of the last call."""
        __tracebackhide__ = True
        untraced.close()
        if fixture.cprofile or not pedantic:
            subject.prepare()
            with profile if fixture.cprofile else contextlib.nullcontext():
                subject.call_for_result()

    request = Request(
        item,
        subject,
        _name(fixture),
        settings=fixed,
        defaults={"method": "wall", **defaults},
        timer=_own_timer(fixture, batches=not pedantic),
        after=last_call,
        spare_calls=pedantic,
        labels=lambda: {
            "group": None if fixture.group is None else str(fixture.group),
            "extra_info": _plain(fixture.extra_info),
        },
    )
    with _gc_off() if fixture._disable_gc else contextlib.nullcontext(), untraced:
        untraced.enter_context(PauseInstrumentation())
        measurement = submit(request)
    if measurement.measured:
        fixture.stats = _metadata(fixture, str(measurement.method), measurement.samples_s, _session(item.config))
        fixture.stats.iterations = subject.iterations
        if fixture.cprofile:
            fixture._save_cprofile(profile)
            item.config.stash.setdefault(_PROFILES, {})[request.id] = fixture.stats.cprofile_stats
    return subject.result


def _name(fixture: Any) -> str | None:
    """Some suites reset the fixture to time several things in one test, and may rename it each time."""
    used = fixture._gpuperf_names
    own = fixture.name if used and fixture.name != fixture._gpuperf_item.name else None
    name = own if own not in used else str(len(used) + 1)
    used.add(name)
    return name


def _own_timer(fixture: Any, *, batches: bool) -> tuple[str, Callable[[Callable[[], None]], float]] | None:
    clock, loops = fixture._timer, 1
    if clock is time.perf_counter:
        return None

    def timer(call: Callable[[], None]) -> float:
        __tracebackhide__ = True
        nonlocal loops
        while True:
            wall, began = time.perf_counter(), clock()
            for _ in itertools.repeat(None, loops):
                call()
            seconds = float(clock() - began)
            if not batches or seconds >= fixture._min_time or time.perf_counter() - wall > 0.05:
                return max(seconds / loops, 1e-9)
            loops *= 10

    return f"timer:{getattr(clock, '__name__', type(clock).__name__)}", timer


@contextlib.contextmanager
def _gc_off() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _plain(value: Any, depth: int = 16) -> Any:
    """``extra_info`` as strict JSON. What JSON cannot hold becomes text."""
    value = value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = vars(value)
    if depth and isinstance(value, Mapping):
        return {str(key): _plain(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, (list, tuple)):
        return [_plain(item, depth - 1) for item in value]
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        return str(value)


def _metadata(owner: Any, method: str, samples: Iterable[float], session: Any) -> Any:
    from pytest_benchmark.stats import Metadata

    options = {
        "disable_gc": getattr(owner, "_disable_gc", False),
        "timer": f"gpuperf-{method}",
        "min_rounds": 1,
        "max_time": float(session.options["max_time"]),
        "min_time": float(session.options["min_time"]),
        "warmup": getattr(owner, "warmup_calls", False),
    }
    metadata: Any = Metadata(owner, iterations=1, options=options)
    for seconds in samples:
        metadata.update(seconds)
    return metadata


def publish(config: pytest.Config, results: Iterable[Result], run_id: str, device_key: str) -> None:
    """Hand results to pytest-benchmark, if it has been asked for a file or a table."""
    session = _session(config)
    if session is None or not (session.json or session.save or session.autosave or _wants_table(config)):
        return
    for result in results:
        adopted, ours = result.extra_info is not None, {name: getattr(result, name) for name in _EXTRA}
        test, bracket, case = result.id.partition("::")[2].partition("[")
        owner = SimpleNamespace(
            name=(test.rpartition("::")[2] if adopted else test) + bracket + case,
            fullname=result.id,
            group=result.group if adopted else result.kernel,
            param=case.rpartition("]")[0] if result.params else None,
            params=dict(result.params) or None,
            extra_info={**(result.extra_info or {}), "gpuperf": {"run_id": run_id, "device": device_key, **ours}},
            cprofile_stats=config.stash.get(_PROFILES, {}).get(result.id),
            has_error=False,
            warmup_calls=result.calls.warmup,
        )
        session.benchmarks.append(_metadata(owner, result.method, result.samples_s, session))


def _wants_table(config: pytest.Config) -> bool:
    return any(config.getoption(f"benchmark_{name}", None) for name in _TABLE_OPTIONS)


def hide_table(config: pytest.Config) -> None:
    """Take our rows out of pytest-benchmark's table, once it has saved them, unless an option asks for that table."""
    session = _session(config)
    if session is not None and session.groups and not _wants_table(config):
        groups = [(name, [row for row in rows if "gpuperf" not in row["extra_info"]]) for name, rows in session.groups]
        session.groups = [(name, rows) for name, rows in groups if rows]
