"""The pytest run of ``gpuperf bisect``. Both sides of each race are exports, so the user's tree is only read."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pytest

from .. import units
from ..devices.lock import DeviceLock
from ..errors import GpuperfError
from ..gate import bisection
from ..gate.evidence import Case, Evidence, NoRace
from ..gate.judgement import Judgement
from ..provenance import git
from ..records import Measurement
from ..timing.sampler import sampling
from . import params, workloads
from .changes import Changes
from .context import Context
from .gathering import Asking, Gatherer
from .progress import announce
from .request import MEASURER, Request, call_once


class Bisector:
    def __init__(self, context: Context, bad: str, is_wanted: Callable[[str], bool], lines: list[str]) -> None:
        assert context.repo and context.against
        self._context, self._repo, self._good = context, context.repo, context.against
        self._bad, self._is_wanted, self._lines = bad, is_wanted, lines
        self._changes, self._files = Changes(context), set[str]()
        self._gatherer, self._lock = (
            Gatherer(context, self._changes, self._files),
            DeviceLock(context.device.identity, None),
        )
        self.outcomes: list[bool] = []
        """For each benchmark, whether its commit was found."""
        context.config.stash[MEASURER] = self

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._files.update(str(item.path) for item in session.items)

    @pytest.hookimpl(wrapper=True)
    def pytest_pycollect_makeitem(self) -> Any:
        params.describe_cases(params.cases(made := (yield)))
        return made

    def pytest_unconfigure(self) -> None:
        self._lock.close()
        self._gatherer.close()

    def measure(self, requests: Sequence[Request]) -> list[Measurement[Any]]:
        return list(map(self._measure, requests))

    def _measure(self, request: Request) -> Measurement[Any]:
        if not self._is_wanted(request.id):
            return call_once(request)
        context, device = self._context, self._context.device
        plan = request.plan(settings := request.resolved(context.settings_for(request.item)), device)
        workload = workloads.describe(request, device, plan)
        with self._lock.testing(), self._lock.measuring():
            with sampling(request.subject, device, plan) as sampler:
                evidence = Evidence(passes=(sampler.take_pass().reading,))
                request.finish()
            found = self._changes.of(request.item, None)
            case = Case(entry=None, workload=workload, settings=settings, sources=found.sources)

            def duel(old: str, commit: str, tolerance: float) -> Judgement:
                asked = replace(case, against=old, settings=replace(settings, tolerance=tolerance))
                race = self._gatherer.duel(Asking(request, asked, found.read), evidence, commit)
                announce(context.config, f"{commit[:7]} is {units.change(race.ratio or 1)} on {old[:7]}")
                return race

            try:
                self.outcomes.append(self._bisect(request.id, duel, settings.tolerance))
            except NoRace as error:
                raise GpuperfError(f"{self._bad[:7]} cannot be raced against {self._good[:7]}: {error}") from None
        return Measurement(request.subject.result)

    def _bisect(self, name: str, duel: Callable[[str, str, float], Judgement], tolerance: float) -> bool:
        total = (whole := duel(self._good, self._bad, tolerance)).ratio or 1
        if whole.verdict != "slower":
            why = (
                whole.detail
                if whole.verdict == "inconclusive"
                else f"within the tolerance of {units.percent(tolerance)}"
            )
            why = "faster" if whole.verdict == "faster" else why
            self._lines.append(f"{name}: {self._bad[:7]} is {units.change(total)} on {self._good[:7]}, {why}")
            return False

        def ratio(old: str, limit: float, commit: str) -> float | None:
            try:
                return duel(old, commit, limit - 1).ratio
            except NoRace as error:
                announce(self._context.config, f"skipping {commit[:7]}: {error}")
                return None

        def search(old: str, commits: Sequence[str], slow: float) -> bisection.Found:
            limit = math.sqrt(slow)  # Halfway, which finds the largest step and stands clearest of noise.
            return bisection.search(commits, {commits[-1]: slow}, limit, functools.partial(ratio, old, limit))

        found = search(self._good, self._between(self._good, self._bad), total)
        # A merge is only the messenger, if the branch that it brings is slow by itself. That is measured from where it
        # forked, since main may have been slower or faster there than at the good commit.
        while len(found.commits) == 1 and (tip := self._repo.resolve(f"{found.commits[0]}^2")):
            inner, limit = self._between(f"{found.commits[0]}^1", tip), math.sqrt(found.after / found.before)
            fork = self._repo.resolve(f"{inner[0]}^1") if inner else None
            if not fork or (slow := ratio(fork, limit, tip) or 0) <= limit:
                break
            found = search(fork, inner, slow)
        self._lines += self._words(name, found, whole, tolerance)
        return True

    def _between(self, old: str, new: str) -> list[str]:
        return git.run(self._repo.root, "rev-list", "--first-parent", "--reverse", f"{old}..{new}", "--").split()

    def _words(self, name: str, found: bisection.Found, whole: Judgement, tolerance: float) -> Sequence[str]:
        step, total = found.after / found.before, whole.ratio or 1
        by = "this commit" if len(found.commits) == 1 else "one of these commits, of which only the last could be timed"
        lines = [f"{name} was slowed {units.change(step)} by {by}:"]
        lines += [f"  {commit} {self._repo.facts(commit)[1]}" for commit in found.commits]
        if whole.least_ratio / step > 1 + tolerance:
            lines.append(
                f"in all it is {units.change(total)} on {self._good[:7]}, so other commits may have added to that"
            )
        return lines
