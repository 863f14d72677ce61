"""The pytest run of ``gpuperf bisect``. Both sides of each comparison are exports, so the user's tree is only read."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pytest

from .. import units
from ..devices.lock import DeviceLock
from ..errors import GpuperfError, NoRace
from ..gate import race, work
from ..gate.case import Case
from ..gate.estimate import Estimate
from ..records import Measurement
from ..settings import Settings
from ..timing import tracers
from ..timing.sampler import sampling
from . import params, workloads
from .changes import Changes
from .confirming import Confirming
from .context import Context
from .counting import Counting
from .live_lab import LiveLab
from .progress import announce
from .renames import Renames
from .request import MEASURER, Request, call_once
from .searching import Search


class Bisector:
    def __init__(self, context: Context, bad: str, is_wanted: Callable[[str], bool], lines: list[str]) -> None:
        assert context.repo and context.against
        self._context = context
        self._repo = context.repo
        self._good, self._bad = context.against, bad
        self._repo.obtain(bad)
        self._repo.leads_to(bad, self._good)
        self._is_wanted = is_wanted
        self._lines = lines
        self._files: set[str] = set()
        self._confirming = Confirming(context, Changes(context), self._files)
        self._counting = Counting(self._confirming, Renames(context.baselines, context.config.rootpath))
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
        context = self._context
        settings = replace(request.resolved(context.settings_for(request.item)), confirm="race")
        search = Search(self._repo, request.id, self._good, self._bad, settings, self._say)
        try:
            with self._lock.testing(), self._lock.measuring(), self._racing(request, settings) as duel:
                is_found, lines = search.run(self._counts(request, settings), duel)
        except NoRace as error:
            raise GpuperfError(f"{self._bad[:7]} cannot be compared with {self._good[:7]}: {error}") from None
        request.finish()
        self.outcomes.append(is_found)
        self._lines += lines
        return Measurement(request.subject.result)

    def _say(self, text: str) -> None:
        announce(self._context.config, text)

    def _challenge(self, request: Request, commit: str) -> None:
        """That commit takes the place of the work tree."""
        self._confirming.progress.begin(f"{request.id} at {commit[:7]}")
        self._confirming.racer.pool.challenge(commit)

    def _counts(self, request: Request, settings: Settings) -> Callable[[str, str], work.Sides]:
        lab = self._counting.lab(request, settings)

        def count(old: str, commit: str) -> work.Sides:
            self._challenge(request, commit)
            return work.Sides(*lab.count_anew(old))

        return count

    @contextlib.contextmanager
    def _racing(self, request: Request, settings: Settings) -> Iterator[Callable[[str, str, float], Estimate] | None]:
        if self._context.count:
            yield None
            return
        device = self._context.device
        plan = request.plan(settings, device)
        case = Case(entry=None, workload=workloads.describe(request, device, plan), settings=settings)
        with tracers.off():
            with sampling(request.subject, device, plan) as sampler:
                first = sampler.take_pass().reading
            found = self._confirming.changes.of(request.item, None, self._good)
            lab = LiveLab(self._confirming, request, sampler, case, found, first)

            def duel(old: str, commit: str, limit: float) -> Estimate:
                self._challenge(request, commit)
                estimate = race.run(case, lab, limit, commit=old).estimate
                self._say(f"{commit[:7]} is {units.change(estimate.ratio)} on {old[:7]}")
                return estimate

            yield duel
