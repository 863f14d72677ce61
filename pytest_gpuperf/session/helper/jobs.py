"""In a helper process: running the tests that the parent names as far as a measurement, and answering from there."""

import contextlib
import gc
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

import pytest
import torch

from ...devices import host
from ...devices.choice import open_device
from ...errors import GpuperfError, drop_locals, first_line
from ...lab import protocol
from ...lab.sandbox import Sandbox
from ...lab.serving import Line
from ...provenance import environment
from ...provenance.distributions import Distributions
from ...records import Measurement, Note
from ...timing import compiled, launch_time, launches
from ...timing.sampler import Sampler, sampling
from .. import counted_calls, params, selection, workloads
from ..request import MEASURER, Request, call_once
from ..target.hooks import OnTarget
from . import conditions, seeds

_ROOM = "the device needs room for the test's inputs three times"
_RENAMED = "if it was renamed, say so with `gpuperf mv`"


class Jobs:
    """A plugin, which takes the place of pytest's loop over the tests."""

    def __init__(self, config: pytest.Config, line: Line, sandbox: Sandbox) -> None:
        self._line = line
        self._sandbox = sandbox
        self._device = open_device(selection.device(config))
        self._distributions = Distributions(line.start.root)
        self._seeds = seeds.Setting(self._device.torch, line.start.invocation.seeds)
        self._compiles = conditions.Compiles()
        self._broken_files: dict[str, str] = {}
        self._job: protocol.Open | None = None
        """While its measurement is still to come."""
        self._answer: protocol.Closed | protocol.Failed | None = None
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

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            causes = [text[1:].strip() for text in report.longreprtext.splitlines() if text.startswith("E ")]
            self._broken_files[report.nodeid] = (causes or ["an error"])[-1]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        items = {item.nodeid: item for item in session.items}
        gc.freeze()  # Makes the collection after each race cheap.
        gc.enable()
        while True:
            job = self._line.receive()
            self._line.reply(self._do(job, items) if isinstance(job, protocol.Open) else protocol.Closed(()))

    def _do(self, job: protocol.Open, items: Mapping[str, pytest.Item]) -> protocol.Closed | protocol.Failed:
        # A renamed benchmark has one of its earlier ids in the old commit.
        tests = (key.rsplit("::", cut)[0] for key in job.ids for cut in range(key.count("::")))
        item = next((items[test] for test in tests if test in items), None)
        missing = protocol.Failed("has no such benchmark", missing=True, advice=_RENAMED)
        if item is None:
            causes = (why for node, why in self._broken_files.items() if job.ids[0].startswith(node))
            return next((protocol.Failed(f"could not be imported: {why}") for why in causes), missing)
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
        return self._answer or missing

    def _compile_again(self, earlier: Iterable[pytest.Item]) -> None:
        torch.compiler.reset()
        self._seeds.given = {}
        for item in earlier:
            self._run(item, None)

    def _run(self, item: pytest.Item, job: protocol.Open | None) -> None:
        self._job = job
        self._answer = None
        item.ihook.pytest_runtest_protocol(item=item, nextitem=None)

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo:
            self._answer = self._answer or _failure(call.excinfo)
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
        with self._device.current(), contextlib.ExitStack() as stack:
            sampler = stack.enter_context(sampling(request.subject, self._device, plan)) if job.timed else None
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
            while not isinstance(asked := self._line.receive(), protocol.Close):
                if sampler and isinstance(asked, protocol.Turn):
                    self._line.reply(_turn(sampler, asked, workload.threads))
                elif sampler and isinstance(asked, protocol.Pass):
                    taken = sampler.take_pass()
                    self._line.reply(protocol.Passed(taken.reading, _unreliable(taken.notes)))
                elif isinstance(asked, protocol.Count):
                    self._line.reply(self._counted(request))
                else:
                    self._line.reply(self._traced(request, plan.l2))
        self._job = None
        self._answer = protocol.Closed(self._sandbox.new_files())
        request.finish()

    def _versions(self) -> dict[str, str] | None:
        if self._line.start.lent is None:
            return None
        return {**self._distributions.loaded(), **self._device.versions()}

    def _counted(self, request: Request) -> protocol.Counted:
        start = self._line.start
        counter = counted_calls.counter_for(start.root, start.rootdir, self._device)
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


def _turn(sampler: Sampler, turn: protocol.Turn, threads: int | None) -> protocol.Timed:
    # Several threads are on every core anyway, and device time does not depend on which.
    core = host.join_core(turn.core) if threads == 1 or turn.burst_call_s else None
    samples = [launch_time.burst(sampler, turn.burst_call_s)] if turn.burst_call_s else sampler.turn_samples()
    return protocol.Timed(samples, core)


def _failure(raised: pytest.ExceptionInfo[BaseException]) -> protocol.Failed:
    words = first_line(raised.value)
    if "MemoryError" in raised.typename:
        return protocol.Failed(f"ran out of memory: {words}", advice=_ROOM)
    if raised.typename == "Skipped":
        return protocol.Failed(f"skipped the test: {words}")
    return protocol.Failed(f"raised {raised.typename}: {words}")


def _unreliable(notes: Iterable[Note]) -> str:
    return "; ".join(note.text for note in notes if note.spoils)
