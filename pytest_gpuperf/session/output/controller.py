"""Gathers results from reports, and alone writes files and the summary, with or without xdist."""

import contextlib
import functools
import os
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import pytest

from ...errors import GpuperfError
from ...gate import count_entries, entries
from ...gate.judgement import is_answered
from ...provenance.commits import Finder
from ...records import Baseline, Result, Run, is_under
from ...render import annotations, renderer, summary
from ...render.summary import Summary, terminal
from ...settings import TUNABLEOP
from ...store import baselines, location, runs, writing
from .. import options, outgoing, selection
from ..benchmark_fixture import publishing
from ..context import Context
from ..ranks import Ranks
from ..results import Results
from . import absences
from .collection import Collection

NO_CARD = "no card ran this: nothing was timed or computed, so checks and assertions on values were skipped"


class Controller:
    def __init__(self, context: Context, collection: Collection, ranks: Ranks) -> None:
        self._context, self._config = context, context.config
        self._results, self._collection = Results(functools.partial(selection.plain_id, context.config)), collection
        self._ranks = ranks
        self._summary: Summary | None = None
        self._problems: list[str] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["gpuperf_run_id"] = self._context.run_id
        if self._context.location.history:
            context = self._context
            found = {context.device_info.key: context.baselines, context.counts_info.key: context.counts}
            node.workerinput["gpuperf_baselines"] = {key: each.dumps() if each else "" for key, each in found.items()}

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._collection.take(getattr(node, "workeroutput", {}))

    def pytest_report_header(self) -> list[str]:
        if not self._ranks.writes:
            return []
        context = self._context
        header = [f"gpuperf: {context.device_info.name}; {context.baselines_shown}; run {context.run_id}"]
        for name, variable in TUNABLEOP.items():
            if context.settings.sources.get(name) == variable:
                header.append(f"gpuperf: {name} {getattr(context.settings, name):g} is taken from {variable}")
        return header

    def _expect_all(self) -> None:
        for nodeid in self._collection.benchmarks or ():
            self._results.expect(nodeid)
        for node, why in self._collection.skipped.items():
            for key in self._context.baselines:
                if is_under(key, node):
                    self._results.expect(key, why)

    def _gap(self, session: pytest.Session) -> str | None:
        """Why the run's results may lack a benchmark that exists."""
        stopped = session.exitstatus not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        stopped = stopped or self._collection.benchmarks is None or bool(session.shouldfail or session.shouldstop)
        return self._collection.gap or ("it was stopped early" if stopped else None)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._announce(self._results.add(report))

    def _announce(self, results: Iterable[Result]) -> None:
        for result in results if self._ranks.writes else ():
            self._config.hook.pytest_gpuperf_result(config=self._config, result=result)

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_sessionfinish")
    def pytest_sessionfinish_around_benchmark(self, session: pytest.Session) -> Generator[None, None, None]:
        adopted, self._problems = self._ranks.gather(session, self._results)
        self._announce(adopted)
        self._expect_all()
        # pytest-benchmark saves at the very start of this hook.
        publishing.publish(
            self._config,
            self._results.results if self._ranks.writes and not self._context.count else (),
            self._context.run_id,
            self._context.device_info.key,
        )
        return (yield)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        publishing.hide_table(self._config)
        dry = any(self._config.getoption(name, False) for name in ("collectonly", "setuponly", "showfixtures"))
        if dry or not self._ranks.writes or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        context = self._context
        run = absences.with_absences(self._run(session), context)
        with contextlib.suppress(GpuperfError, OSError):
            if (run.results or run.gone) and context.cached_run:
                context.cached_run.unlink(missing_ok=True)  # If this one cannot be saved, no older one is taken for it.
                runs.save(run, context.cached_run)
        own, *counts = count_entries.parts(run) if context.update else [run]
        changes = self._update(own) if context.update and run.results else None
        remarks = [text for part in counts for text in self._update_counts(part)]
        remarks += [NO_CARD] if context.device.target else []
        self._problems += self._problems_of(run, changes)
        shown = context.baselines_shown.removesuffix(" (not recorded yet)" if context.baselines.path.exists() else "")
        warnings = [*absences.warnings(run, context), *self._ranks.warnings]
        self._summary = Summary(run, shown, changes, self._problems, context.hints, warnings, remarks)
        self._write_outputs(self._summary)
        if self._is_all_settled and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK
        if self._problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @property
    def _is_all_settled(self) -> bool:
        return self._config.stash.get(options.ALL_SETTLED, False)

    def _run(self, session: pytest.Session) -> Run:
        context, gap = self._context, self._gap(session)
        committed, subject = context.repo.facts(context.commit) if context.repo and context.commit else (None, None)
        return Run(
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
            on_main=context.branch.on_main,
            unmeasured=tuple(map(outgoing.unmeasured, self._results.unmeasured)),
            skipped=tuple(sorted(self._collection.skipped)),
            results=self._results.results,
        )

    def _problems_of(self, run: Run, changes: list[entries.Change] | None) -> Iterator[str]:
        """What fails the run, and is no one test's failure."""
        context = self._context
        yield from dict.fromkeys(n.text for each in run.results for n in each.notes if n.code == "report-failed")
        if not context.update:
            yield from absences.problems(run, context, self._results.fail_on)
            if context.strict and not (self._is_all_settled or any(map(is_answered, run.results))):
                yield "--gpuperf-strict: nothing was judged"
        elif context.strict:
            has_versus = any(each.min_speedup and is_answered(each) for each in run.results)
            if not (has_versus or any(each.action != "skipped" for each in changes or ())):
                yield "--gpuperf-strict: nothing was recorded"

    def _write_outputs(self, summary: Summary) -> None:
        for name, path in self._context.outputs.items():
            text = renderer(name).render(summary)
            with self._reporting_problems():  # One failure must not cost the other files.
                if str(path) == os.environ.get("GITHUB_STEP_SUMMARY"):
                    writing.append_text(path, f"\n{text}")  # Other commands of the step write there too.
                else:
                    writing.write_text(path, text)

    def _update(self, run: Run) -> list[entries.Change] | None:
        repo, place = self._context.repo, self._context.location
        finder = Finder(repo, place.file(run.device.key)) if repo else None

        def is_lost(baseline: Baseline, result: Result) -> bool:
            if baseline.sources == result.sources:
                return False
            if finder is None:  # No race will tell that the code is as quick, so it must count as unchanged.
                return result.sources is not None
            return finder.is_lost(baseline) or (not run.dirty and finder.lacks_reads(baseline, run.commit))

        with self._reporting_problems(), baselines.editing(place, run.device.key) as stored:
            return stored.take(run, run.results, functools.partial(entries.updated, run, is_lost))
        return None

    def _update_counts(self, run: Run) -> list[str]:
        changes = self._update(run)
        file = location.shown(self._context.counts.path, self._config.invocation_params.dir)
        return summary.of_counts(run, changes, file) if changes else []

    @contextlib.contextmanager
    def _reporting_problems(self) -> Iterator[None]:
        try:
            yield
        except GpuperfError as error:
            self._problems.append(str(error))

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._summary is not None:
            terminalreporter.section("gpuperf")
            for text, colour in terminal(self._summary):
                terminalreporter.line(text, **({colour: True} if colour else {}))
            if os.environ.get("GITHUB_ACTIONS") == "true" and not self._context.update:
                for text in annotations.of(self._summary.run, self._rootdir_in_repository()):
                    terminalreporter.line(text)

    def _rootdir_in_repository(self) -> str:
        repo = self._context.repo
        root = repo.root if repo else os.environ.get("GITHUB_WORKSPACE") or self._config.rootpath
        return os.path.relpath(self._config.rootpath.resolve(), root)
