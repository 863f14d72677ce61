"""The pytest run of ``gpuperf bisect``. Both sides of each race are exports, so the user's tree is only read."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pytest

from .. import units
from ..devices.lock import DeviceLock
from ..errors import GpuperfError, NoRace
from ..gate import bisection, race
from ..gate.case import Case
from ..gate.estimate import Estimate
from ..provenance import git
from ..records import Measurement
from ..timing import tracers
from ..timing.sampler import sampling
from . import params, workloads
from .changes import Changes
from .confirming import Confirming
from .context import Context
from .live_lab import LiveLab
from .progress import announce
from .request import MEASURER, Request, call_once


class Bisector:
    def __init__(self, context: Context, bad: str, is_wanted: Callable[[str], bool], lines: list[str]) -> None:
        assert context.repo and context.against
        self._context = context
        self._repo = context.repo
        self._good, self._bad = context.against, bad
        self._is_wanted = is_wanted
        self._lines = lines
        self._files: set[str] = set()
        self._confirming = Confirming(context, Changes(context), self._files)
        self._lock = DeviceLock(context.device.identity, None)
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
        self._confirming.close()

    def measure(self, requests: Sequence[Request]) -> list[Measurement[Any]]:
        return list(map(self._measure, requests))

    def _measure(self, request: Request) -> Measurement[Any]:
        if not self._is_wanted(request.id):
            return call_once(request)
        context, device = self._context, self._context.device
        settings = request.resolved(context.settings_for(request.item))
        plan = request.plan(settings, device)
        workload = workloads.describe(request, device, plan)
        with self._lock.testing(), self._lock.measuring(), tracers.off():
            with sampling(request.subject, device, plan) as sampler:
                first = sampler.take_pass().reading
                request.finish()
            case = Case(entry=None, workload=workload, settings=replace(settings, confirm="race"))
            found = self._confirming.changes.of(request.item, None)
            lab = LiveLab(self._confirming, request, sampler, case, found, first)

            def duel(old: str, commit: str, limit: float) -> Estimate:
                """Race ``commit``, in place of the work tree, against ``old``."""
                self._confirming.progress.begin(f"{request.id} at {commit[:7]}")
                self._confirming.racer.pool.challenge(commit)
                estimate = race.run(case, lab, limit, commit=old).estimate
                announce(context.config, f"{commit[:7]} is {units.change(estimate.ratio)} on {old[:7]}")
                return estimate

            try:
                self.outcomes.append(self._bisect(request.id, duel, settings.tolerance))
            except NoRace as error:
                raise GpuperfError(f"{self._bad[:7]} cannot be raced against {self._good[:7]}: {error}") from None
        return Measurement(request.subject.result)

    def _bisect(self, name: str, duel: Callable[[str, str, float], Estimate], tolerance: float) -> bool:
        whole = duel(self._good, self._bad, 1 + tolerance)
        total, verdict = whole.ratio, whole.verdict(1 + tolerance)
        if verdict != "slower":
            words = {"unchanged": f"within the tolerance of {units.percent(tolerance)}", "faster": "faster"}
            why = words.get(verdict or "", "too close to the limit to call")
            self._lines.append(f"{name}: {self._bad[:7]} is {units.change(total)} on {self._good[:7]}, {why}")
            return False

        def ratio(old: str, limit: float, commit: str) -> float | None:
            try:
                return duel(old, commit, limit).ratio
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

    def _words(self, name: str, found: bisection.Found, whole: Estimate, tolerance: float) -> Sequence[str]:
        step, total = found.after / found.before, whole.ratio
        by = "this commit" if len(found.commits) == 1 else "one of these commits, of which only the last could be timed"
        lines = [f"{name} was slowed {units.change(step)} by {by}:"]
        lines += [f"  {commit} {self._repo.facts(commit)[1]}" for commit in found.commits]
        if whole.low / step > 1 + tolerance:
            lines.append(
                f"in all it is {units.change(total)} on {self._good[:7]}, so other commits may have added to that"
            )
        return lines
