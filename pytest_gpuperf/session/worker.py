"""pytest inside a race worker. It collects once, then runs the tests that the parent names, up to a measurement."""

from __future__ import annotations

import base64
import contextlib
import gc
import os
import pickle
from collections.abc import Callable, Generator, Mapping
from pathlib import Path
from typing import Any

import pytest

from ..confirm import redirect
from ..confirm.boot import Line
from ..errors import first_line
from ..records import Measurement, Workload
from ..settings import Settings
from ..store import loaded
from ..store.codec import to_json
from ..timing import host, sharing
from . import bridge, options
from .fixture import MEASURER, Request, call_once


def serve(spec: Mapping[str, Any], line: Line) -> int:
    live, root, folder = Path(spec["live"]), Path(spec["root"]), Path(spec["folder"])
    sharing.use_base(spec["locks"])
    files = [path for name in spec["files"] if os.path.exists(path := redirect.moved(name, live, root))]
    (folder / "pytest.ini").touch()
    (folder / "none").mkdir()
    ini = redirect.moved(spec["ini"], live, root) if spec["ini"] else ""
    overrides = ["addopts=", "log_file=", "required_plugins=", f"cache_dir={folder / 'cache'}"]
    args = [
        *spec["args"],
        *(word for override in overrides for word in ("-o", override)),
        *("-p", "pytest_gpuperf.plugin", "-c", ini if os.path.isfile(ini) else str(folder / "pytest.ini")),
        *(f"--{name}={spec['rootdir']}" for name in ("rootdir", "confcutdir")),
        f"--basetemp={folder / 'tmp'}",
        *("-sq", "--assert=plain", "--continue-on-collection-errors", "-W", "ignore"),
        *(files or [str(folder / "none")]),
    ]
    return int(pytest.main(args, plugins=[_ProjectOptions(spec), _Worker(line)]))


class _ProjectOptions:
    """Gives the parent's values to the command-line options that the project itself has added, and to no others."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        self._values, self._root = spec["options"], Path(spec["root"])
        self._known: set[str] = set()
        self._own = {"markexpr", "benchmark_timer", "benchmark_disable_gc", "benchmark_min_time"}

    def pytest_plugin_registered(self, plugin: object, manager: pytest.PytestPluginManager) -> None:
        config = manager.get_plugin("pytestconfig")
        assert config is not None
        added = vars(config.option).keys() - self._known
        self._known |= added
        if (file := loaded.module_file(plugin)) and loaded.in_project(file, self._root):
            self._own |= added

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        for name in self._own & self._values.keys():
            with contextlib.suppress(Exception):  # Its class may not exist in this commit.
                setattr(config.option, name, pickle.loads(base64.b64decode(self._values[name])))


class _Worker:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._job: Mapping[str, Any] = {}
        self._broken_files: dict[str, str] = {}
        self._error: str | None = None
        self._closed = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> None:
        config.stash[options.IN_WORKER], config.stash[MEASURER] = True, self
        config.option.gpuperf = True  # For conftests and tests that look at the flag.
        config.pluginmanager.register(bridge.Adopter(config))

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Generator[None, Any, Any]:
        from . import params

        made = yield
        params.describe_cases(params.cases(made))
        return made

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            causes = [text[1:].strip() for text in report.longreprtext.splitlines() if text.startswith("E ")]
            self._broken_files[report.nodeid] = (causes or ["an error"])[-1]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        from ..timing.device import open_device
        from . import selection

        items = {item.nodeid: item for item in session.items}
        self._device = device = open_device(selection.device(session.config))
        gc.freeze()  # Makes the collection after each race cheap.
        gc.enable()
        while True:
            self._job = self._line.receive()
            if self._job["op"] == "close":
                self._line.reply()
            elif item := self._find(items):
                self._error, self._closed = None, False
                device.activate()
                device.shake()
                item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
                if lost := device.lost():
                    raise pytest.UsageError(f"the device is unusable: {lost}")
                device.release()
                self._finish()
            elif cause := next(
                (why for node, why in self._broken_files.items() if self._job["ids"][0].startswith(node)), None
            ):
                self._line.reply(error=f"could not be imported: {cause}")
            else:
                self._line.reply(missing=True)

    def _find(self, items: Mapping[str, pytest.Item]) -> pytest.Item | None:
        """A renamed benchmark has one of its earlier ids in the old commit."""
        tests = (key.rsplit("::", cut)[0] for key in self._job["ids"] for cut in range(key.count("::")))
        return next((items[test] for test in tests if test in items), None)

    def _finish(self) -> None:
        if self._closed:
            self._line.reply(files=self._line.new_files())
        elif self._error:
            self._line.reply(error=self._error)
        else:
            self._line.reply(missing=True)

    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> None:
        if call.excinfo and not self._error:
            error, name = call.excinfo.value, call.excinfo.typename
            what = "ran out of memory" if "MemoryError" in name else f"raised {name}"
            self._error = f"{'skipped the test' if name == 'Skipped' else what}: {first_line(error)}"

    def measure(self, request: Request) -> Measurement[Any]:
        if request.id not in self._job["ids"] or self._closed:
            return call_once(request)
        from ..confirm import explain
        from ..timing import methods, sampler
        from . import workloads

        config, device, settings = request.item.config, self._device, Settings(**self._job["settings"])
        method = workloads.own_method(request, settings) or methods.choose(
            settings, device, workloads.timer_lookup(config, device)
        )
        workload: Workload = workloads.describe(request, device, method)
        if self._job["purpose"] == "profile":
            with device.current():
                call_once(request)
                self._serve(workload, lambda: {"profile": explain.profile(request.subject, device)})
        else:
            with sampler.sampling(request.subject, device, method, settings) as timing:
                spoiled = [note.text for note in timing.timer.notes(timing.turn()) if note.spoils]

                def turn(core: int | None) -> dict[str, Any]:
                    # With several threads the kernel is on every core anyway.
                    return {"core": host.join_core(core) if workload.threads == 1 else None, "seconds": timing.turn()}

                self._serve(workload, turn, "; ".join(spoiled), timing.timer.peak_bytes)
        request.subject.finish()
        raise pytest.skip.Exception("the race is over")

    def _serve(
        self, workload: Workload, answer: Callable[..., dict[str, Any]], spoiled: str = "", peak: int | None = None
    ) -> None:
        line = self._line
        line.reply(workload=to_json(workload), spoiled=spoiled, peak_bytes=peak, files=line.new_files())
        while (request := line.receive()).pop("op") != "close":
            line.reply(**answer(**request))
        self._closed = True
