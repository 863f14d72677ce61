"""The hooks of the process that runs tests. Verdicts are raised in the call phase, after the test's own assertions."""

import contextlib
import functools
import os
import re
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from ..checks import dice
from ..devices import host
from ..devices.lock import PATIENCE_S, DeviceLock
from ..errors import GpuperfError
from ..gate.judgement import fails
from ..records import Measurement, Note, Result
from ..render.summary import failure
from ..settings import Settings
from ..timing.lockstep import BeginAgain
from ..timing.sampler import trace_once
from . import options, outgoing, params, real_files, selection
from .attempt import ATTEMPT, Attempt
from .context import Context
from .figures import measurement_of
from .mailbox import Mailbox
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
        self._from_children = Mailbox[Attempt]()
        host.make_forks_safe()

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
            self._measuring.renames.collected.update(selection.public(case.config, case.nodeid) for case in cases)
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
        self._from_children.close()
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
        generators = (one for each in requests for one in each.generators())
        subjects = {each.subject: each.plain_calls for each in requests}
        with dice.left_as_by_plain_calls(subjects, generators, context.device.torch):
            results = self._results(requests, settings)
        self._measuring.confirming.seeds.measured(requests[0].id)
        part = Attempt(results if requests[0].subject.lockstep.leads else [], traced=context.trace)
        if not context.update:  # An update replaces the baseline that the verdict is about.
            part.fail_on = settings.fail_on
            part.failing = [each for each in part.results if fails(each, settings.fail_on, strict=context.strict)]
        if os.getpid() == attempt.process:
            attempt.add(part)
        else:
            self._from_children.post(part)
        if context.trace:
            return [Measurement(request.subject.result) for request in requests]
        return [
            measurement_of(each.subject.result, vars(result)) for each, result in zip(requests, results, strict=True)
        ]

    def _results(self, requests: Sequence[Request], settings: Settings) -> list[Result]:
        __tracebackhide__ = True
        device = self._context.device
        if self._context.trace:
            for request in requests:
                trace_once(request.subject, device, request.plan(settings, device), request.id)
            return []
        device.synchronize()  # Nothing of this test's may still be running while another has its turn.
        if self._context.count:
            return self._measuring.counting.measure(requests, settings)
        with requests[0].subject.lockstep.having_device(self._having_device) as notes:
            return self._measuring.measure(requests, settings, notes)

    @contextlib.contextmanager
    def _having_device(self) -> Iterator[tuple[Note, ...]]:
        """Whoever has it may be confirming."""
        most_s = PATIENCE_S + self._context.settings.confirm_budget
        held = contextlib.ExitStack()
        try:
            with real_files.in_reach(), self._measuring.confirming.time_limit.paused(most_s):
                notes = held.enter_context(self._lock.measuring())
            yield notes
        finally:
            with real_files.in_reach():
                held.close()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        attempt = item.stash[ATTEMPT]
        try:
            yield
        finally:
            attempt.over = True
            with options.as_failure():
                for part in self._from_children.take():
                    attempt.add(part)
        nodeid = selection.plain_id(item.config, item.nodeid)
        for result in attempt.results:
            item.user_properties.extend(_properties(result, nodeid))
        if attempt.failing:
            attempt.gated = True
            failing = list(map(outgoing.result, attempt.failing))
            pytest.fail(failure(failing, attempt.fail_on, nodeid, self._context.hints), pytrace=False)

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
