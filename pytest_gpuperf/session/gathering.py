"""Fetching whatever evidence the gate asks for, until it gives a verdict."""

import functools
import math
from dataclasses import replace
from typing import Any, NamedTuple

from .. import clock
from ..gate import evidence as wants
from ..gate import paired
from ..gate.decide import REASONS, decide
from ..gate.evidence import Case, Evidence, Heat, NoRace, RaceBroke
from ..gate.judgement import Judgement
from ..gate.rules import raced, versus
from ..lab.protocol import Open
from ..lab.racer import Entrant, Racer
from ..lab.second_look import Looker
from ..lab.starting import Starter
from ..provenance.git import GitError
from ..provenance.sources import Read
from ..store.codec import from_json, to_json
from ..timing import turns
from ..timing.sampler import Sampler, sampling
from .changes import Changes
from .context import Context
from .helper.origin import origin
from .progress import Progress
from .request import Request

__tracebackhide__ = True
_IN_STEP: dict[str, type[Any]] = {kind.__name__: kind for kind in (wants.WantPass, wants.WantVersus, Judgement)}


class Asking(NamedTuple):
    request: Request
    case: Case
    read: Read | None


class _OutOfTime(Exception):
    pass


class Gatherer:
    def __init__(self, context: Context, changes: Changes, test_files: set[str]) -> None:
        self._context, self._changes, self._progress = context, changes, Progress(context.config)
        self._starter = Starter(origin(context, test_files), self._waiting)
        self._looker, self._racer = Looker(self._starter), None
        if context.repo and changes.finder:
            self._racer = Racer(context.repo, changes.finder, changes.guards, self._starter)
        self._left_s, self._deadline = context.settings.confirm_budget or math.inf, math.inf

    def prepare(self) -> None:
        """Where a race is certain, its processes can start while tests are collected."""
        if self._racer and self._context.settings.confirm == "race":
            self._starter.prepare()

    def close(self) -> None:
        self._starter.close()

    def _waiting(self) -> None:
        self._progress()
        if clock.real_now() > self._deadline:
            raise _OutOfTime

    def traced(self, asking: Asking, known: Evidence) -> Evidence:
        if self._left_s <= 0:
            return known
        return replace(known, look=self._looker.look(self._entrant(asking, known).untimed()))

    def judge(self, asking: Asking, sampler: Sampler, evidence: Evidence) -> tuple[Judgement, Evidence]:
        """Runs inside the fixture call, so that the test's autocast and no_grad still hold."""
        self._progress.begin(asking.request.id)
        while not isinstance(step := self._next(asking, evidence), Judgement):
            began = clock.real_now()
            self._deadline = began + self._left_s
            try:
                evidence = self._gather(step, asking, sampler, evidence)
            except _OutOfTime:
                self._starter.close()
            self._deadline = math.inf
            self._left_s -= 0 if isinstance(step, wants.WantVersus) else clock.real_now() - began
        return step, evidence

    def _next(self, asking: Asking, evidence: Evidence) -> wants.Step:
        """Of ranks in step, the first decides. The others are told the verdict, and whatever takes calls."""
        lockstep = asking.request.subject.lockstep
        step = decide(asking.case, replace(evidence, out_of_time=self._left_s <= 0)) if lockstep.leads else None
        if step and not (lockstep.active and isinstance(step, tuple(_IN_STEP.values()))):
            return step
        kind, fields = lockstep.lead((type(step).__name__, step))
        if step or kind != Judgement.__name__:
            return step or from_json(_IN_STEP[kind], fields)
        told = to_json(fields)
        return Judgement(REASONS[told["reason"][0]], told["detail"], told["old_s"], told["new_s"])

    def duel(self, asking: Asking, known: Evidence, commit: str) -> Judgement:
        """Race ``commit``, in place of the work tree, against the case's ``against``."""
        assert self._racer is not None
        self._progress.begin(f"{asking.request.id} at {commit[:7]}")
        self._racer.pool.challenge(commit)
        heats, plan = list[Heat](), raced.plan_for(asking.case, known)
        while not (found := raced.judge(heats, asking.case.settings.tolerance, plan)):
            heats.append(self._heat(asking, known, wants.WantHeat(len(heats) % plan.most)))
        return raced.beyond_bias(asking.case, known, found, ())

    def _gather(self, want: wants.Want, asking: Asking, sampler: Sampler, known: Evidence) -> Evidence:
        request = asking.request
        match want:
            case wants.WantPass(pause_s):
                clock.sleep(pause_s)
                self._context.device.wake()
                taken = sampler.take_pass()
                return replace(known, passes=(*known.passes, taken.reading), notes=known.notes + taken.notes)
            case wants.WantVersus(min_speedup):
                assert request.versus is not None
                with sampling(request.versus, self._context.device, sampler.plan) as theirs:
                    done = functools.partial(versus.is_over, min_speedup=min_speedup)
                    rounds = turns.take_rounds(theirs.turn, sampler.turn, done, lockstep=request.subject.lockstep)
                    found = theirs.timer.notes(paired.estimate(rounds).old_s)
                notes = (replace(note, text=f"{note.text}; that is the versus function") for note in found)
                return replace(known, versus=tuple(rounds), notes=(*known.notes, *notes))
            case wants.WantLook():
                return replace(known, look=self._looker.look(self._entrant(asking, known)))
            case wants.WantMain():
                return replace(known, main=self._changes.main(asking.case.entry, asking.case.sources))
            case wants.WantHeat(_, launch, _, main):
                try:
                    heat = self._heat(asking, known, want)
                except (NoRace, GitError) as error:
                    why = error.with_traceback(None) if isinstance(error, NoRace) else RaceBroke(f"git failed: {error}")
                    return replace(known, no_main_race=why) if main else replace(known, no_race=why)
                if main and launch:
                    return replace(known, main_launch_heats=(*known.main_launch_heats, heat))
                if main:
                    return replace(known, main_heats=(*known.main_heats, heat))
                if launch:
                    return replace(known, launch_heats=(*known.launch_heats, heat))
                return replace(known, heats=(*known.heats, heat))
            case wants.WantTraces():
                assert self._racer is not None
                entrant = self._entrant(asking, known)
                return replace(known, traces=self._racer.traces(entrant, known.heats[0].commit))

    def _heat(self, asking: Asking, known: Evidence, want: wants.WantHeat) -> Heat:
        case = asking.case
        if self._racer is None or case.sources is None:
            advice = "this is not a git repository; in one, suspects are raced against the baseline's commit"
            raise NoRace("git failed" if self._context.git_error or self._racer else advice)
        commit = next((heat.commit for heat in known.heats + known.launch_heats), case.against)
        if want.main and known.main:
            commit = known.main.commit
        if not commit:
            assert case.entry is not None
            commit = self._racer.opponent(case.entry.baseline, case.sources)
        limit = case.settings.launch_tolerance if want.launch else None
        return self._racer.heat(self._entrant(asking, known), commit, want, limit)

    def _entrant(self, asking: Asking, known: Evidence) -> Entrant:
        request, case, read = asking
        # Both sides are timed the parent's way, whatever the old commit's markers say.
        timing = case.settings.timing(method=case.workload.method, l2=case.workload.l2)
        job = Open([request.id, *(case.entry.was if case.entry else ())], timing)
        on_cpu = not self._context.device.asynchronous
        self._context.device.make_room()
        call_s = max(known.passes[0].median_s, known.host_s or 0.0)
        baseline = case.entry.baseline if case.entry else None
        workload = replace(case.workload, world_size=None, backend=None)  # A helper does not watch a group of one.
        return Entrant(job, workload, call_s, case.settings.race_timeout, on_cpu, read, baseline, case.sources)
