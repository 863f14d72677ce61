"""The hooks of the process that runs tests. Verdicts are raised in the call phase, after the test's own assertions."""

import contextlib
import functools
import re
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from ..devices.lock import DeviceLock
from ..errors import GpuperfError
from ..gate.judgement import fails
from ..records import Measurement, Result
from ..render.summary import failure
from ..timing.lockstep import BeginAgain
from ..timing.sampler import trace_once
from . import options, params, selection
from .attempt import ATTEMPT, Attempt
from .context import Context
from .figures import measurement_of
from .measuring import Measuring
from .payload import Payload
from .progress import announce
from .request import Request


class Runner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._measuring = Measuring(context)
        waiting = functools.partial(announce, context.config, f"waiting for another run to free {context.device.torch}")
        self._lock = DeviceLock(context.device.identity, None if hasattr(context.config, "workerinput") else waiting)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        with contextlib.nullcontext() if self._context.count else self._lock.testing():
            return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        if not session.config.pluginmanager.has_plugin("dsession"):  # xdist's controller measures nothing.
            self._measuring.confirming.prepare()

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        made = yield
        if cases := params.cases(made):
            self._measuring.renames.collected.update(case.nodeid for case in cases)
            params.describe_cases(cases)
        return made

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        # A test may also ask for the fixture by name as it runs, so a file that mentions it counts.
        sure = {item.path for item in filter(selection.is_benchmark, session.items)}
        maybe = {item.path for item in session.items} - sure
        self._measuring.benchmark_files.update(map(str, [*sure, *filter(_mentions_us, maybe)]))
        with options.refusing(session.config, session.items):
            self._context.check(filter(selection.is_benchmark, session.items))

    def pytest_unconfigure(self) -> None:
        self._lock.close()
        self._measuring.confirming.close()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._measuring.confirming.close()  # Before xdist is told that this worker is done, and may end it.

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        item.stash[ATTEMPT] = Attempt()
        item.user_properties[:] = [pair for pair in item.user_properties if not pair[0].startswith("gpuperf.")]
        return (yield)

    def measure(self, requests: Sequence[Request]) -> list[Measurement[Any]]:
        __tracebackhide__ = True
        with contextlib.suppress(BeginAgain):
            return self._measure(requests)
        return self._measure(requests)

    def _measure(self, requests: Sequence[Request]) -> list[Measurement[Any]]:
        __tracebackhide__ = True
        item, context = requests[0].item, self._context
        attempt = item.stash[ATTEMPT]
        if attempt.over:
            raise GpuperfError("the test is over, so this measurement could not be judged; measure before it returns")
        settings = requests[0].resolved(context.settings_for(item))
        if context.trace:
            attempt.traced = True
            for request in requests:
                trace_once(request.subject, context.device, request.plan(settings, context.device), request.id)
            return [Measurement(request.subject.result) for request in requests]
        context.device.synchronize()  # Nothing of this test's may still be running while another has its turn.
        lockstep = requests[0].subject.lockstep
        if context.count:
            results = self._measuring.counting.measure(requests, settings)
        else:
            with lockstep.having_device(self._lock.measuring) as notes:
                results = self._measuring.measure(requests, settings, notes)
        own = results if lockstep.leads else []
        attempt.results += own
        if not context.update:  # An update replaces the baseline that the verdict is about.
            attempt.fail_on |= settings.fail_on
            attempt.failing += [each for each in own if fails(each, settings.fail_on, strict=context.strict)]
        return [
            measurement_of(each.subject.result, vars(result)) for each, result in zip(requests, results, strict=True)
        ]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        attempt = item.stash[ATTEMPT]
        try:
            yield
        finally:
            attempt.over = True
        nodeid = selection.plain_id(item.config, item.nodeid)
        for result in attempt.results:
            item.user_properties.extend(_properties(result, nodeid))
        if attempt.failing:
            attempt.gated = True
            pytest.fail(failure(attempt.failing, attempt.fail_on, nodeid, self._context.hints), pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        attempt = item.stash.get(ATTEMPT, None) or Attempt()
        # Subtests report while the test is still running, under its id.
        if report.when == "call" and attempt.over and (attempt.results or attempt.traced) and not attempt.sent:
            attempt.sent = True
            Payload(tuple(attempt.results), attempt.gated, attempt.traced).attach(report)
        elif report.when == "teardown":
            item.stash[ATTEMPT] = Attempt(over=True)
        elif report.when == "setup" and selection.is_benchmark(item):
            Payload(fail_on=tuple(self._context.settings_for(item).fail_on)).attach(report)
        return report


def _mentions_us(path: Path) -> bool:
    return path.is_file() and bool(re.search(rb"gpuperf|benchmark", path.read_bytes()))


def _properties(result: Result, nodeid: str) -> list[tuple[str, object]]:
    """What JUnit XML shows: ``gpuperf.verdict``, or ``gpuperf.<name>.verdict`` for a named measurement."""
    prefix = "gpuperf" + result.id.removeprefix(nodeid).replace("::", ".", 1)
    names = ("verdict", "reason", "median_s", "old_s", "new_s", "ratio", "tolerance", "budget_s", "peak_bytes")
    return [(f"{prefix}.{name}", value) for name in names if (value := getattr(result, name)) is not None]
