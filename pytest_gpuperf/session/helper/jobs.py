"""In a helper process: running the tests that the parent names as far as a measurement, and answering from there."""

import contextlib
import gc
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any, cast

import pytest
import torch

from ...checks.rules import Question
from ...counting.sources import Sources
from ...devices import host
from ...devices.choice import open_device
from ...errors import GpuperfError, drop_locals, first_line
from ...lab import protocol
from ...lab.serving import Line
from ...lab.used_files import UsedFiles
from ...provenance import environment
from ...provenance.distributions import Distributions
from ...records import Measurement, Note
from ...timing import compiled, launch_time, launches, tracers
from ...timing.sampler import Sampler, sampling
from .. import counted_calls, params, real_files, selection, workloads
from ..mailbox import Mailbox
from ..request import MEASURER, Request, call_once
from ..target.hooks import OnTarget
from . import conditions, failures, seeds
from .observing import Observing

_RENAMED = "if it was renamed, say so with `gpuperf mv`"


class Jobs:
    """A plugin, which takes the place of pytest's loop over the tests."""

    def __init__(self, config: pytest.Config, line: Line, used: UsedFiles) -> None:
        self._line = line
        self._used = used
        self._device = open_device(selection.device(config))
        self._distributions = Distributions(line.start.root)
        self._seeds = seeds.Setting(self._device.torch, line.start.invocation.seeds)
        self._compiles = conditions.Compiles()
        self._broken_files: dict[str, protocol.Failed] = {}
        self._job: protocol.Open | None = None
        """While its measurement is still to come."""
        self._answers = Mailbox[protocol.Closed | protocol.Failed]()
        """The first one counts. A test may fork, and measure in the child."""
        self._has_fixtures = False
        self._is_ready = False
        """The parent has been told so, and has gone on to other questions."""
        host.make_forks_safe()
        config.pluginmanager.register(self._seeds)
        config.pluginmanager.register(self._compiles)
        if self._device.target:
            config.pluginmanager.register(OnTarget(config))
        config.stash[MEASURER] = self

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        made = yield
        params.describe_cases(params.cases(made))
        return made

    def pytest_exception_interact(self, node: pytest.Item | pytest.Collector, call: pytest.CallInfo[Any]) -> None:
        if call.excinfo and call.when == "collect":
            error, root = call.excinfo.value, self._line.start.root
            cause = error.__cause__ if isinstance(error, pytest.Collector.CollectError) and error.__cause__ else error
            self._broken_files[node.nodeid] = failures.of(cause, root, in_setup=True, doing="could not be imported:")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {selection.plain_id(item.config, item.nodeid): item for item in session.items}
        gc.freeze()  # Makes the collection after each race cheap.
        gc.enable()
        while True:
            job = self._line.receive()
            if isinstance(job, protocol.Leave):
                _keep_fixtures_of(None, session)
            self._line.reply(self._do(job, items) if isinstance(job, protocol.Open) else protocol.Closed(()))

    def _do(self, job: protocol.Open, items: Mapping[str, pytest.Item]) -> protocol.Closed | protocol.Failed:
        # A renamed benchmark has one of its earlier ids in the old commit.
        tests = (key.rsplit("::", cut)[0] for key in job.ids for cut in range(key.count("::")))
        item = next((items[test] for test in tests if test in items), None)
        missing = protocol.Failed("has no such benchmark", missing=True, advice=_RENAMED)
        if item is None:
            causes = (why for node, why in self._broken_files.items() if job.ids[0].startswith(node))
            return next(causes, missing)
        is_used, self._has_fixtures = self._has_fixtures, True
        self._is_ready = False
        answer = self._attempt(item, job, items) or missing
        may_repeat = is_used and not self._is_ready
        if may_repeat and isinstance(answer, protocol.Failed) and not (answer.missing or answer.out_of_memory):
            _keep_fixtures_of(None, item.session)  # An earlier run may have used one up.
            answer = self._attempt(item, job, items) or missing
        return answer

    def _attempt(
        self, item: pytest.Item, job: protocol.Open, items: Mapping[str, pytest.Item]
    ) -> protocol.Closed | protocol.Failed | None:
        self._device.activate()
        self._device.shake()
        with _inheriting(job.left):
            if job.left.tests is not None:
                self._compile_again([items[test] for test in job.left.tests if test in items])
            self._seeds.given = job.seeds
            self._run(item, job)
        if lost := self._device.lost():
            raise pytest.UsageError(f"the device is unusable: {lost}")
        self._device.release()
        return next(iter(self._answers.take()), None)

    def _compile_again(self, earlier: Iterable[pytest.Item]) -> None:
        torch.compiler.reset()
        self._seeds.given = {}
        for item in earlier:
            self._run(item, None)

    def _run(self, item: pytest.Item, job: protocol.Open | None) -> None:
        self._job = job
        self._answers.take()
        _keep_fixtures_of(item, item.session)
        # pytest keeps whatever it shares with the next item, which is all but the test's own fixtures.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=cast(pytest.Item, item.parent))

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self) -> bool:
        """``race_timeout`` takes the place of pytest-timeout's limit."""
        return True

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo:
            self._answers.post(failures.of(call.excinfo.value, self._line.start.root, in_setup=call.when == "setup"))
            drop_locals(call.excinfo.tb)

    def measure(self, requests: Sequence[Request]) -> list[Measurement[Any]]:
        measurements = []
        for request in requests:
            if self._job and request.id in self._job.ids:
                self._serve(request, self._job)
                raise pytest.skip.Exception("the race is over")
            measurements.append(call_once(request))
        self._seeds.reach(requests[0].id)
        return measurements

    def _serve(self, request: Request, job: protocol.Open) -> None:
        plan = request.plan(job.timing, self._device)
        workload = workloads.describe(request, self._device, plan)
        given = conditions.indices(request)
        with tracers.off(), self._device.current(), contextlib.ExitStack() as stack:
            sampler = stack.enter_context(sampling(request.subject, self._device, plan)) if job.timed else None
            observing = Observing(request, self._line.start.folder, self._line.start.root)
            stack.callback(observing.close)
            if job.called:
                call_once(request)
            ready = protocol.Ready(
                workload=workload,
                unreliable=_unreliable(sampler.timer.notes(sampler.turn())) if sampler else "",
                peak_bytes=sampler.timer.peak_bytes if sampler else None,
                conditions=conditions.read(request, self._compiles, unless_changed_from=given),
                versions=self._versions(),
                graph_breaks=tuple(compiled.breaks()),
            )
            self._line.reply(ready)
            self._is_ready = True
            while not isinstance(asked := self._line.receive(), protocol.Close):
                if sampler and isinstance(asked, protocol.Turn):
                    self._line.reply(_turn(sampler, asked))
                elif sampler and isinstance(asked, protocol.Pass):
                    taken = sampler.take_pass()
                    self._line.reply(protocol.Passed(taken.reading, _unreliable(taken.notes)))
                elif isinstance(asked, protocol.Count):
                    self._line.reply(self._counted(request))
                elif isinstance(asked, Question):
                    self._line.reply(observing.answer(asked))
                else:
                    self._line.reply(self._traced(request, plan.l2))
        self._job = None
        with real_files.in_reach():
            self._answers.post(protocol.Closed(self._used.new()))
        request.finish()

    @real_files.in_reach()
    def _versions(self) -> dict[str, str] | None:
        if self._line.start.lent is None:
            return None
        return {**self._distributions.loaded(), **self._device.versions()}

    def _counted(self, request: Request) -> protocol.Counted:
        start = self._line.start
        counter = counted_calls.counter_for(Sources(start.root, start.rootdir), self._device)
        try:
            return protocol.Counted(counted_calls.take(request, self._device, counter))
        except GpuperfError as error:
            return protocol.Counted(None, str(error))

    def _traced(self, request: Request, l2: str) -> protocol.Traced:
        try:
            functions = () if self._device.asynchronous else launches.functions(request.subject)
            return protocol.Traced(launches.trace(request.subject, self._device, l2), functions=functions)
        except Exception as error:  # Whatever the profiler raises costs the explanation alone.
            return protocol.Traced((), first_line(error))


@contextlib.contextmanager
def _inheriting(left: protocol.Left) -> Iterator[None]:
    """Only what was given is taken back. A flag that the code sets once has to stay set."""
    before = {name: value for name, value in environment.flags().items() if name in left.flags}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in left.variables.items():
            if value is None:
                patch.delenv(name, raising=False)
            else:
                patch.setenv(name, value)
        environment.set_flags(left.flags)
        yield
    environment.set_flags(before)


def _turn(sampler: Sampler, turn: protocol.Turn) -> protocol.Timed:
    is_on_host = turn.burst_call_s or not sampler.timer.device.asynchronous  # Device time depends on no core.
    core = host.join_core(turn.core) if is_on_host else None
    samples = [launch_time.burst(sampler, turn.burst_call_s)] if turn.burst_call_s else sampler.turn_samples()
    return protocol.Timed(samples, core)


def _keep_fixtures_of(item: pytest.Item | None, session: pytest.Session) -> None:
    """Tear down the others. pytest does that as a test ends, when a helper does not yet know the next."""
    with contextlib.suppress(Exception):
        session._setupstate.teardown_exact(item)


def _unreliable(notes: Iterable[Note]) -> str:
    return "; ".join(note.text for note in notes if note.spoils)
