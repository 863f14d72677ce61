"""Running tests where nothing computes, in the test run and in helpers alike."""

import sys
from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Any

import pytest

from ...devices.targets import library
from ...devices.targets.answers import ANSWERS
from ...notes import note
from .. import selection
from ..attempt import ATTEMPT
from . import statements
from .names import Names
from .values import NEEDS_A_CARD, VALUES, Statement, Values


class OnTarget:
    def __init__(self, config: pytest.Config, recorded: Iterable[str] = ()) -> None:
        self._config = config
        self._recorded = selection.with_tests(recorded)
        self._values = Values(is_recorded=False)
        self._have_read: set[object] = set()
        """Modules as they were imported, and fixtures."""
        self._reads_before = 0

    def _around(self, *names: Any) -> Statement:
        return Statement(self._values, Names(*names), sys._getframe(1))

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        reads = ANSWERS.reads()
        report = yield
        if ANSWERS.reads() > reads:
            self._have_read.add(collector)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        library.next_test()
        self._reads_before = ANSWERS.reads()
        self._values = Values(is_recorded=False)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        statements.watch(fixturedef.func, self._around, self._config)
        reads, passed_over = ANSWERS.reads(), len(self._values.passed_over)
        self._have_read.discard(fixturedef)
        try:
            made = yield
        except NameError:
            if len(self._values.passed_over) > passed_over:  # What it yields was never made.
                pytest.skip(f"{NEEDS_A_CARD}: {self._values.passed_over[-1]}")
            raise
        if ANSWERS.reads() > reads:
            self._have_read.add(fixturedef)
        return made

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        is_recorded = selection.plain_id(item.config, item.nodeid) in self._recorded
        self._values = item.stash[VALUES] = Values(is_recorded=is_recorded)
        self._values.is_all_shaped = not self._have_read.isdisjoint(item.listchain())
        if isinstance(item, pytest.Function):
            self._mark_fixtures(item)
            statements.watch(item.obj, self._around, self._config)
        before = ANSWERS.reads(), ANSWERS.times(), ANSWERS.waved_through
        yield
        if ATTEMPT in item.stash:
            self._after(item, has_read=before != (ANSWERS.reads(), ANSWERS.times(), ANSWERS.waved_through))

    def _mark_fixtures(self, item: pytest.Function) -> None:
        """What a fixture has read may be in those that use it, and anywhere if the test does not name them."""
        fixtures = {name: each[-1] for name, each in item._fixtureinfo.name2fixturedefs.items()}
        tainted = [name for name, each in fixtures.items() if each in self._have_read]
        for name in tainted:
            users = [user for user, each in fixtures.items() if name in each.argnames and user not in tainted]
            tainted += users
            self._values.are_in(name)
            self._values.is_all_shaped |= not users and item.funcargs.get(name) is None

    def _after(self, item: pytest.Item, *, has_read: bool) -> None:
        """A test that has only checked values has not passed, and nor has one that is expected to fail on them."""
        values, attempt = self._values, item.stash[ATTEMPT]
        if not attempt.results and (has_read or values.lost or values.passed_over):
            pytest.skip(": ".join([NEEDS_A_CARD, *[*values.lost, *values.passed_over][:1]]))
        if has_read and item.get_closest_marker("xfail"):
            pytest.xfail(NEEDS_A_CARD)
        notes = [note("values-read", f"another measurement of its test needs a card: {cause}") for cause in values.lost]
        attempt.results[:] = [replace(each, notes=(*each.notes, *notes)) for each in attempt.results]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        error = call.excinfo.value if report.failed and call.excinfo else None
        if isinstance(error, RuntimeError) and (name := library.lacked()):
            cause = f"gpuperf: this test needs a card, since a target cannot run {name}"
            report.longrepr = f"{cause}\n\n{report.longreprtext}"
        elif isinstance(error, Exception) and ANSWERS.reads() > self._reads_before:
            report.sections.append(("gpuperf", "This test has read values back. On a target, all of them are zero."))
        return report
