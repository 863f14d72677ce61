"""Fetching whatever evidence the gate asks for, until it gives a verdict."""

import functools
from dataclasses import replace

from .. import clock
from ..gate import paired
from ..gate.decide import decide
from ..gate.evidence import Case, Evidence, Heat, NoRace, RaceBroke, Want, WantCause, WantHeat, WantPass, WantVersus
from ..gate.judgement import Judgement
from ..gate.rules import versus
from ..provenance.git import GitError
from ..race.protocol import Open
from ..race.racer import Entrant, Racer
from ..timing import turns
from ..timing.sampler import Sampler, sampling
from .context import Context
from .progress import Progress
from .race.launching import launch
from .request import Request

__tracebackhide__ = True


class Gatherer:
    def __init__(self, context: Context, test_files: set[str]) -> None:
        self._context, self._progress = context, Progress(context.config)
        repo, file = context.repo, context.baselines.path
        self._racer = Racer(repo, file, launch(context, test_files), self._progress) if repo else None

    def close(self) -> None:
        if self._racer:
            self._racer.pool.close()

    def judge(self, request: Request, sampler: Sampler, case: Case, evidence: Evidence) -> Judgement:
        """Runs inside the fixture call, so that the test's autocast and no_grad still hold."""
        self._progress.begin(request.id)
        while not isinstance(step := decide(case, evidence), Judgement):
            evidence = self._gather(step, request, sampler, case, evidence)
        return step

    def _gather(self, want: Want, request: Request, sampler: Sampler, case: Case, known: Evidence) -> Evidence:
        match want:
            case WantPass(pause_s):
                clock.sleep(pause_s)
                self._context.device.wake()
                taken = sampler.take_pass()
                return replace(known, passes=(*known.passes, taken.reading), notes=known.notes + taken.notes)
            case WantVersus(min_speedup):
                assert request.versus is not None
                with sampling(request.versus, self._context.device, sampler.plan) as theirs:
                    done = functools.partial(versus.is_over, min_speedup=min_speedup)
                    rounds = turns.take_rounds(theirs.turn, sampler.turn, done)
                    found = theirs.timer.notes(paired.estimate(rounds).old_s)
                notes = (replace(note, text=f"{note.text}; that is the versus function") for note in found)
                return replace(known, versus=tuple(rounds), notes=(*known.notes, *notes))
            case WantHeat(pair):
                try:
                    return replace(known, heats=(*known.heats, self._heat(request, case, known, pair)))
                except NoRace as error:
                    return replace(known, no_race=error.with_traceback(None))
                except GitError as error:
                    return replace(known, no_race=RaceBroke(f"git failed: {error}"))
            case WantCause(slowdown_s):
                assert self._racer is not None
                entrant = self._entrant(request, case, known)
                return replace(known, cause=self._racer.why_slower(entrant, known.heats[0].commit, slowdown_s))

    def _heat(self, request: Request, case: Case, known: Evidence, pair: int) -> Heat:
        if self._racer is None:
            advice = "this is not a git repository; in one, suspects are raced against the baseline's commit"
            raise NoRace("git failed" if self._context.git_error else advice)
        if not (commit := known.heats[0].commit if known.heats else case.against):
            assert case.entry is not None
            commit = self._racer.opponent(case.entry.anchor, case.versions)
        return self._racer.heat(self._entrant(request, case, known), commit, pair)

    def _entrant(self, request: Request, case: Case, known: Evidence) -> Entrant:
        # Both sides are timed the parent's way, whatever the old commit's markers say.
        timing = case.settings.timing(method=case.workload.method, l2=case.workload.l2)
        job = Open([request.id, *(case.entry.was if case.entry else ())], timing)
        on_cpu = not self._context.device.asynchronous
        return Entrant(job, case.workload, known.passes[0].median_s, case.settings.race_timeout, on_cpu)
