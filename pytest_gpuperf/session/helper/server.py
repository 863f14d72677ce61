"""pytest inside a helper process. It collects once, then runs the tests that the parent names, up to a measurement."""

from __future__ import annotations

import contextlib
import gc
import os
import pickle
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pytest

from ...devices import host
from ...errors import drop_locals, first_line
from ...lab import protocol, redirect
from ...lab.sandbox import Sandbox
from ...lab.serving import Line
from ...provenance.distributions import Distributions
from ...records import Measurement, Note, Workload
from ...store import project
from ...timing import compiled
from .. import options, project_options, selection
from ..benchmark_fixture import adoption
from ..project_options import ProjectOptions
from ..request import MEASURER, Request, call_once

if TYPE_CHECKING:
    from ...timing.sampler import Sampler

# Whatever imports torch is imported late, since a conftest may set variables that torch reads as it loads.


def serve(line: Line, sandbox: Sandbox) -> int:
    start, given = line.start, line.start.invocation
    live, root, folder = start.live, start.root, start.folder
    files = [path for name in given.files if os.path.exists(path := redirect.moved(name, live, root))]
    (folder / "pytest.ini").touch()
    (folder / "none").mkdir()
    ini = redirect.moved(given.ini, live, root) if given.ini else ""
    overrides = ["addopts=", "log_file=", "required_plugins=", f"cache_dir={folder / 'cache'}"]
    args = [
        *given.args,
        *(word for override in overrides for word in ("-o", override)),
        *("-p", "pytest_gpuperf.plugin", "-c", ini if os.path.isfile(ini) else str(folder / "pytest.ini")),
        *(f"--{name}={start.rootdir}" for name in ("rootdir", "confcutdir")),
        f"--basetemp={folder / 'tmp'}",
        *("-sq", "--assert=plain", "--continue-on-collection-errors", "-W", "ignore"),
        *(files or [str(folder / "none")]),
    ]
    return int(pytest.main(args, plugins=[_Options(line), _Server(line, sandbox)]))


class _Options(ProjectOptions):
    """The project's own options get this commit's defaults and ``addopts``, and what the parent was given on top."""

    def __init__(self, line: Line) -> None:
        super().__init__()
        self._line = line

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        start = self._line.start
        values = project_options.parsed(config, self.names, project.addopts(config.inipath) if config.inipath else [])
        for name, value in start.invocation.options.items():
            with contextlib.suppress(Exception):  # Its class may not exist in this commit.
                values[name] = pickle.loads(value)
        for name, each in values.items():
            setattr(config.option, name, redirect.moved_value(each, start.live, start.root))


class _Server:
    _job: protocol.Open

    def __init__(self, line: Line, sandbox: Sandbox) -> None:
        self._line = line
        self._sandbox = sandbox
        self._broken_files: dict[str, str] = {}
        self._error: str | None = None
        self._closed = False
        self._distributions = Distributions(line.start.root)

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        config.stash[options.IN_HELPER], config.stash[MEASURER] = True, self
        config.option.gpuperf = True  # For conftests and tests that look at the flag.
        config.pluginmanager.register(adoption.Adopter(config))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """The test run imports torch at this point too, so the variables that a conftest has set take effect."""
        if os.environ != options.pristine(session.config)[0]:
            self._line.insist_on_own_imports()
        from ...devices.choice import open_device

        self._device = open_device(selection.device(session.config))

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        from .. import params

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
        device = self._device
        gc.freeze()  # Makes the collection after each race cheap.
        gc.enable()
        while True:
            if not isinstance(job := self._line.receive(), protocol.Open):
                self._line.reply(protocol.Closed(()))
                continue
            self._job, self._closed = job, False
            causes = (why for node, why in self._broken_files.items() if job.ids[0].startswith(node))
            self._error = next((f"could not be imported: {why}" for why in causes), None)
            if item := self._find(items):
                self._error = None
                device.activate()
                device.shake()
                item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
                if lost := device.lost():
                    raise pytest.UsageError(f"the device is unusable: {lost}")
                device.release()
            failure = protocol.Failed(self._error or "has no such benchmark", missing=not self._error)
            self._line.reply(protocol.Closed(self._sandbox.new_files()) if self._closed else failure)

    def _find(self, items: Mapping[str, pytest.Item]) -> pytest.Item | None:
        """A renamed benchmark has one of its earlier ids in the old commit."""
        tests = (key.rsplit("::", cut)[0] for key in self._job.ids for cut in range(key.count("::")))
        return next((items[test] for test in tests if test in items), None)

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and not self._error:
            error, name = call.excinfo.value, call.excinfo.typename
            what = "ran out of memory" if "MemoryError" in name else f"raised {name}"
            self._error = f"{'skipped the test' if name == 'Skipped' else what}: {first_line(error)}"
        if call.excinfo:
            drop_locals(call.excinfo.tb)

    def measure(self, requests: Sequence[Request]) -> list[Measurement[Any]]:
        return list(map(self._measure, requests))

    def _measure(self, request: Request) -> Measurement[Any]:
        if request.id not in self._job.ids or self._closed:
            return call_once(request)
        from ...timing.sampler import sampling
        from .. import workloads

        plan = request.plan(self._job.timing, self._device)
        workload = workloads.describe(request, self._device, plan)
        with self._device.current():
            if self._job.timed:
                with sampling(request.subject, self._device, plan) as sampler:
                    self._answer(request, workload, plan.l2, sampler)
            else:
                call_once(request)
                self._answer(request, workload, plan.l2, None)
        request.finish()
        raise pytest.skip.Exception("the race is over")

    def _answer(self, request: Request, workload: Workload, l2: str, sampler: Sampler | None) -> None:
        from ...timing.launch_time import burst

        line, spoiled = self._line, _spoilers(sampler.timer.notes(sampler.turn()) if sampler else ())
        versions = line.start.lent and {**self._distributions.loaded(), **self._device.versions()}
        peak_bytes = sampler.timer.peak_bytes if sampler else None
        line.reply(
            protocol.Ready(
                workload, spoiled, peak_bytes, self._sandbox.new_files(), versions or None, tuple(compiled.breaks())
            )
        )
        while not isinstance(asked := line.receive(), protocol.Close):
            if sampler and isinstance(asked, protocol.Turn):
                # Several threads are on every core anyway, and device time does not depend on which.
                core = host.join_core(asked.core) if workload.threads == 1 or asked.burst_call_s else None
                samples = [burst(sampler, asked.burst_call_s)] if asked.burst_call_s else sampler.turn_samples()
                line.reply(protocol.Timed(samples, core))
            elif sampler and isinstance(asked, protocol.Pass):
                taken = sampler.take_pass()
                line.reply(protocol.Passed(taken.reading, _spoilers(taken.notes)))
            else:
                line.reply(self._traced(request, l2))
        self._closed = True

    def _traced(self, request: Request, l2: str) -> protocol.Traced:
        from ...timing import launches

        try:
            functions = () if self._device.asynchronous else launches.functions(request.subject)
            return protocol.Traced(launches.trace(request.subject, self._device, l2), functions=functions)
        except Exception as error:  # Whatever the profiler raises costs the explanation alone.
            return protocol.Traced((), first_line(error))


def _spoilers(notes: Iterable[Note]) -> str:
    return "; ".join(note.text for note in notes if note.spoils)
