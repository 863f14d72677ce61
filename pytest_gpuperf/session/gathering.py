"""Fetching whatever evidence the gate asks for, until it gives a verdict."""

import functools
from dataclasses import replace

from .. import clock
from ..gate import evidence as wants
from ..gate import paired
from ..gate.decide import decide
from ..gate.evidence import Case, Evidence, Heat, NoRace, RaceBroke
from ..gate.judgement import Judgement
from ..gate.rules import versus
from ..provenance.git import GitError
from ..race.protocol import Open
from ..race.racer import Entrant, Racer
from ..race.second_look import Looker
from ..race.starting import Starter
from ..timing import turns
from ..timing.sampler import Sampler, sampling
from .context import Context
from .progress import Progress
from .race.origin import origin
from .request import Request

__tracebackhide__ = True


class Gatherer:
    def __init__(self, context: Context, test_files: set[str]) -> None:
        self._context, self._progress = context, Progress(context.config)
        self._starter = Starter(origin(context, test_files), self._progress)
        self._looker = Looker(self._starter)
        self._racer = Racer(context.repo, context.baselines.path, self._starter) if context.repo else None

    def close(self) -> None:
        self._starter.close()

    def traced(self, request: Request, case: Case, known: Evidence) -> Evidence:
        return replace(known, look=self._looker.look(self._entrant(request, case, known).untimed()))

    def judge(self, request: Request, sampler: Sampler, case: Case, evidence: Evidence) -> tuple[Judgement, Evidence]:
        """Runs inside the fixture call, so that the test's autocast and no_grad still hold."""
        self._progress.begin(request.id)
        while not isinstance(step := decide(case, evidence), Judgement):
            evidence = self._gather(step, request, sampler, case, evidence)
        return step, evidence

    def _gather(self, want: wants.Want, request: Request, sampler: Sampler, case: Case, known: Evidence) -> Evidence:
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
                    rounds = turns.take_rounds(theirs.turn, sampler.turn, done)
                    found = theirs.timer.notes(paired.estimate(rounds).old_s)
                notes = (replace(note, text=f"{note.text}; that is the versus function") for note in found)
                return replace(known, versus=tuple(rounds), notes=(*known.notes, *notes))
            case wants.WantLook():
                return replace(known, look=self._looker.look(self._entrant(request, case, known)))
            case wants.WantHeat(_, launch):
                try:
                    heat = self._heat(request, case, known, want)
                except NoRace as error:
                    return replace(known, no_race=error.with_traceback(None))
                except GitError as error:
                    return replace(known, no_race=RaceBroke(f"git failed: {error}"))
                if launch:
                    return replace(known, launch_heats=(*known.launch_heats, heat))
                return replace(known, heats=(*known.heats, heat))
            case wants.WantTraces():
                assert self._racer is not None
                entrant = self._entrant(request, case, known)
                return replace(known, traces=self._racer.traces(entrant, known.heats[0].commit))

    def _heat(self, request: Request, case: Case, known: Evidence, want: wants.WantHeat) -> Heat:
        if self._racer is None:
            advice = "this is not a git repository; in one, suspects are raced against the baseline's commit"
            raise NoRace("git failed" if self._context.git_error else advice)
        if not (commit := next((heat.commit for heat in known.heats + known.launch_heats), case.against)):
            assert case.entry is not None
            commit = self._racer.opponent(case.entry.anchor, case.versions)
        limit = case.settings.launch_tolerance if want.launch else None
        return self._racer.heat(self._entrant(request, case, known), commit, want.pair, limit)

    def _entrant(self, request: Request, case: Case, known: Evidence) -> Entrant:
        # Both sides are timed the parent's way, whatever the old commit's markers say.
        timing = case.settings.timing(method=case.workload.method, l2=case.workload.l2)
        job = Open([request.id, *(case.entry.was if case.entry else ())], timing)
        on_cpu = not self._context.device.asynchronous
        self._context.device.make_room()
        call_s = max(known.passes[0].median_s, known.host_s or 0.0)
        return Entrant(job, case.workload, call_s, case.settings.race_timeout, on_cpu)
