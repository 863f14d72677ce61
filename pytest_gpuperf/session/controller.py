"""Gathers results from reports, and alone writes files and the summary, with or without xdist."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from ..errors import GpuperfError
from ..gate import screen, update
from ..records import JUDGED, Anchor, Result, Run
from ..render import markdown, summary
from ..settings import TUNABLEOP
from ..store import baselines, reading, runs, writing
from ..store.anchors import Finder
from . import bridge, selection
from .census import Census
from .context import Context
from .ledger import Ledger
from .reporting import FAILED


class Controller:
    def __init__(self, context: Context, census: Census) -> None:
        self._context, self._config = context, context.config
        self._ledger, self._census = Ledger(functools.partial(selection.plain_id, context.config)), census
        self._run: Run | None = None
        self._changes: list[update.Change] | None = None
        self._problems: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["gpuperf_run_id"] = self._context.run_id
        if self._context.source.shown:
            entries = self._context.baselines
            node.workerinput["gpuperf_baselines"] = entries.dumps() if entries else ""

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._census.take(getattr(node, "workeroutput", {}))

    def pytest_report_header(self) -> list[str]:
        context = self._context
        header = [f"gpuperf: {context.device.name}; {self._baselines_text()}; run {context.run_id}"]
        for name, variable in TUNABLEOP.items():
            if context.sources.get(name) == variable:
                header.append(f"gpuperf: {name} {getattr(context.settings, name):g} is taken from {variable}")
        return header

    def _baselines_text(self) -> str:
        if self._context.against:
            return f"against {self._config.getoption('gpuperf_against')} ({self._context.against[:7]})"
        if (source := self._context.source).shown:
            return "; ".join(filter(None, (source.shown, source.warning)))
        path = self._context.baselines.path
        return self._context.shown(path) + ("" if path.exists() else " (not recorded yet)")

    def _expect_all(self) -> None:
        for nodeid in self._census.benchmarks or ():
            self._ledger.expect(nodeid)
        for node, why in self._census.skipped.items():
            for key in self._context.baselines:
                if key.startswith((f"{node}::", f"{node}/")):
                    self._ledger.expect(key, why)

    def _gap(self, session: pytest.Session) -> str | None:
        """Why the run's results may lack a benchmark that exists."""
        stopped = session.exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        stopped = stopped or self._census.benchmarks is None or bool(session.shouldfail or session.shouldstop)
        return self._census.gap or ("it was stopped early" if stopped else None)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for result in self._ledger.add(report):
            self._config.hook.pytest_gpuperf_result(config=self._config, result=result)

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_around_benchmark(self) -> Generator[None, None, None]:
        self._expect_all()
        # pytest-benchmark saves at the very start of this hook.
        bridge.publish(self._config, self._ledger.results, self._context.run_id, self._context.device_info.key)
        return (yield)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        bridge.hide_table(self._config)
        dry = any(self._config.getoption(name, False) for name in ("collectonly", "setuponly", "showfixtures"))
        if dry or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        context = self._context
        committed, subject = context.repo.facts(context.commit) if context.repo and context.commit else (None, None)
        gap = self._gap(session)
        self._run = run = Run(
            run_id=context.run_id,
            started=context.started,
            commit=context.commit,
            committed=committed,
            subject=subject,
            dirty=context.dirty,
            complete=gap is None,
            incomplete_because=gap,
            device=context.device_info,
            versions=context.versions,
            unmeasured=self._ledger.unmeasured,
            results=self._ledger.results,
        )
        self._write(run)
        self._problems += dict.fromkeys(n.text for result in run.results for n in result.notes if n.code == FAILED)
        if context.strict and context.update and not any(change.action != "skipped" for change in self._changes or ()):
            self._problems.append("--gpuperf-strict: nothing was recorded")
        elif context.strict and not context.update and not any(result.verdict in JUDGED for result in run.results):
            self._problems.append("--gpuperf-strict: nothing was judged")
        if context.markdown_path:
            with self._reporting_problems():
                self._write_markdown(run, context.markdown_path)
        if self._problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _write(self, run: Run) -> None:
        """Write each file that can be written: one failure must not cost the others."""
        context = self._context
        if run.results and (cache := getattr(self._config, "cache", None)):
            with contextlib.suppress(GpuperfError, OSError):
                runs.save(run, cache.mkdir("gpuperf") / runs.CACHE_NAME)
        if context.json_path:
            with self._reporting_problems():
                runs.save(run, context.json_path)
        if context.update and run.results:
            finder = Finder(context.repo, context.baselines.path) if context.repo else None

            def is_lost(anchor: Anchor, result: Result) -> bool:
                upgraded = screen.changed_library(anchor.versions, run.versions)
                return bool(upgraded or (finder and anchor.sources != result.sources and finder.is_lost(anchor)))

            with self._reporting_problems():
                with baselines.editing(context.baselines.path, run.device) as entries:
                    changes = update.apply(entries, run, is_lost)
                self._changes = changes

    def _write_markdown(self, run: Run, path: Path) -> None:
        text = markdown.render(run, self._baselines_text(), self._changes, self._problems, advise=self._context.advise)
        if str(path) == os.environ.get("GITHUB_STEP_SUMMARY") and path.is_file():
            text = f"{reading.read_text(path)}\n{text}"  # Other commands of the step write there too.
        writing.write_text(path, text)

    @contextlib.contextmanager
    def _reporting_problems(self) -> Iterator[None]:
        try:
            yield
        except GpuperfError as error:
            self._problems.append(str(error))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._run is None:
            return
        terminalreporter.section("gpuperf")
        for text, colour in summary.render(
            self._run, self._baselines_text(), self._changes, advise=self._context.advise
        ):
            terminalreporter.line(text, **({colour: True} if colour else {}))
        for problem in self._problems:
            terminalreporter.line(f"ERROR: gpuperf: {problem}", red=True)
