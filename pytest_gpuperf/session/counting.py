"""From one call of a fixture to its counts, and what they are to be held against."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from .. import units
from ..counting import launched
from ..counting.counter import Call
from ..counting.sources import Sources
from ..devices.targets import library
from ..errors import GpuperfError, NoRace
from ..gate import count_entries, differences, findings, rule, work
from ..gate.case import CountCase, CountLab, Main, Outputs
from ..gate.judgement import Judgement
from ..lab.opening import Entrant
from ..notes import note
from ..records import AnyEntry, Calls, Finding, Note, Result, Workload
from ..settings import Settings, Timing
from ..timing import compiled
from ..work import Work
from . import counted_calls, selection, workloads
from .changes import Found
from .confirming import Confirming
from .live_lab import commit_to_race, compare_outputs, entrant, why_alone
from .renames import Renames
from .request import Request, call_once
from .room import Load

__tracebackhide__ = True
FEWEST = 3
"""Calls that are counted with no time beside them, so that work on every third call is seen."""
_PLAINLY = Timing(method="wall")
"""No timer is used, so none that a marker names has to exist here."""


class Counting:
    def __init__(self, run: Confirming, renames: Renames) -> None:
        self._run = run
        self._context = context = run.context
        self._renames = renames
        project = Sources(context.project.root, context.config.rootpath, context.copies.original)
        self._counter = counted_calls.counter_for(project, context.device)

    def count(self, request: Request, settings: Settings, *, is_timed: bool) -> Work:
        """Calls that show nothing new are soon enough. A time is a second opinion too."""
        entry = self._context.counts.counted(request.id)

        def is_enough(calls: list[Call]) -> bool:
            if entry is None:
                return is_timed and not self._context.update and len(calls) > 1
            recorded = launched.without(entry.baseline.work, calls[0].work)
            found = work.findings(work.Sides(recorded, calls[0].work), settings)
            is_as_recorded = all(each.verdict == "unchanged" for each in found) and not entry.baseline.work.most
            return is_as_recorded and (is_timed or len(calls) >= FEWEST)

        budget = counted_calls.BUDGET_BESIDE_A_TIME if is_timed else counted_calls.BUDGET
        with self._context.device.current():
            counted = counted_calls.take(request, self._context.device, self._counter, is_enough, budget)
            self._context.device.synchronize()
        return counted

    def case(
        self, request: Request, counted: Work, workload: Workload, settings: Settings, found: Found, against: str | None
    ) -> rule.Counted:
        """``workload`` is as it was before the first call."""
        context, lockstep = self._context, request.subject.lockstep
        entry = context.counts.counted(request.id)
        case = CountCase(
            entry=entry,
            work=counted,
            workload=replace(
                count_entries.workload(workload), world_size=lockstep.world_size, backend=lockstep.backend
            ),
            settings=replace(settings, confirm="off") if context.update else settings,
            against=None if entry else against,
            is_named=context.against is not None,
            same_tree=found.same_tree,
            versions=differences.counting_versions(context.versions),
            allowances=context.branch.allowances_for(request.id),
        )
        return rule.Counted(case, LiveCountLab(self._run, request, case, workload, found))

    def lab(self, request: Request, settings: Settings) -> "LiveCountLab":
        """For counting other commits alone."""
        device, against = self._context.device, self._context.against
        workload = workloads.describe(request, device, request.plan(_PLAINLY, device))
        with device.current():
            call_once(request)
        found = self._run.changes.of(request.item, None, against)
        lab = self.case(request, Work(device=device.torch.type, counts={}), workload, settings, found, against).lab
        assert isinstance(lab, LiveCountLab)
        return lab

    def measure(self, requests: Sequence[Request], settings: Settings) -> list[Result]:
        """Under ``--gpuperf-count``."""
        device = self._context.device
        described = [workloads.describe(each, device, each.plan(_PLAINLY, device)) for each in requests]
        with device.current():
            for request in requests:
                call_once(request)
        return [self._result(each, workload, settings) for each, workload in zip(requests, described, strict=True)]

    def _result(self, request: Request, workload: Workload, settings: Settings) -> Result:
        subject = request.subject
        self._run.progress.begin(request.id)
        first_calls = subject.calls * request.plan(_PLAINLY, self._context.device).batch
        notes = list(request.notes())
        counted = None
        graphs = compiled.graphs()
        try:
            counted = self.count(request, settings, is_timed=False)
            notes += [*_varying(counted), *_left_out(counted, request, settings)]
        except GpuperfError as error:
            notes.append(note("count-failed", f"not counted: {error}"))
        if self._context.device.target and (name := library.lacked()):  # The error has gone unnoticed.
            notes.append(note("count-failed", f"not counted: a target cannot run {name}"))
        if compiled.graphs() > graphs:
            notes.append(
                note("recompiled", "it was compiled again after its first call; TORCH_LOGS=recompiles says why")
            )
        calls = subject.calls
        notes += request.check_again() if request.check_again else []
        against = commit_to_race(self._context, request, self._context.counts.counted(request.id), settings)
        found = self._run.changes.of(request.item, None, against)
        notes += found.notes
        question = self.case(request, counted, workload, settings, found, against) if counted else None
        if question and not any(each.spoils for each in notes):
            judgement = rule.judge_counts(*question)
        else:
            judgement = Judgement([_unreliable(notes)])
        request.finish()
        subject.lockstep.share(None)  # No rank has a result unless all have.
        workload = question.case.workload if question else count_entries.workload(workload)
        guess = self._renames.about(request.id, workload, judgement, self._context.against)
        return Result(
            id=request.id,
            kernel=selection.marked(request.item).kernel,
            renamed_from=guess.was,
            sources=found.sources,
            median_s=None,
            samples_s=(),
            calls=Calls(first_calls, 0, subject.counted_calls + subject.calls - calls),
            peak_bytes=counted.of("peak_bytes") if counted else None,
            graph_breaks=subject.graph_breaks,
            allowances=self._context.branch.allowances_for(request.id),
            memory_tolerance=settings.memory_tolerance,
            attempt=getattr(request.item, "execution_count", 1),
            notes=tuple(dict.fromkeys((*notes, *judgement.notes))),
            **vars(workload),
            good_commit=good_commit(judgement, question.case.entry if question else None),
            **held_to(question),
            **judgement.fields(guess.words),
        )


def good_commit(judgement: Judgement, *entries: AnyEntry | None) -> str | None:
    """Where a bisection can begin."""
    commits = (each.last_passed or each.baseline.commit for each in entries if each)
    return next(commits, None) if judgement.worst.verdict == "slower" else None


def held_to(counted: rule.Counted | None) -> dict[str, Any]:
    """Its part of a ``Result``."""
    if counted is None:
        return {}
    case = counted.case
    weight = count_entries.weight(case.entry.baseline.work) if case.entry else None
    return {"work": case.work, "work_tolerance": case.settings.work_tolerance, "baseline_work": weight}


def _unreliable(notes: Sequence[Note]) -> Finding:
    found = findings.unreliable(notes)
    assert found is not None
    return replace(found, kind="work")


def _varying(counted: Work) -> Iterator[Note]:
    if counted.most:
        yield note(
            "work-varies", f"its calls differ in their work, so the second heaviest of {counted_calls.MOST} is judged"
        )


def _left_out(counted: Work, request: Request, settings: Settings) -> Iterator[Note]:
    if counted.unseen and not counted.launches:  # A target knows each kernel by its code.
        yield note("partly-counted", f"not counted: {units.some(list(counted.unseen))}")
    if counted.of("guesses"):
        yield note(
            "values-read", "its work may depend on values, which are not real on a target, so only a card can clear it"
        )
    if not (counted.of("operators") or counted.of("kernels") or counted.of("views") or counted.launches):
        yield note("partly-counted", "it ran no torch operator, so only its calls of Python functions are counted")
    if settings.budget or request.min_speedup:
        limit = "budget" if settings.budget else "speedup"
        yield note("needs-time", f"its {limit} needs a time, so is not checked")


class LiveCountLab(CountLab):
    def __init__(self, run: Confirming, request: Request, case: CountCase, workload: Workload, found: Found) -> None:
        self._run = run
        self._request = request
        self._case = case
        self._workload = workload
        self._found = found
        self._recounts: dict[str | None, tuple[Work, Work]] = {}

    def recount(self, commit: str | None = None) -> tuple[Work, Work]:
        if commit not in self._recounts:
            self._recounts[commit] = self.count_anew(commit)
        return self._recounts[commit]

    def count_anew(self, commit: str | None) -> tuple[Work, Work]:
        if why := why_alone(self._request, self._case.settings, self._run.context.device):
            raise NoRace(why)
        with self._run.spending():
            commit = self._run.opponent(commit, self._case.entry, self._found.sources)
        with self._run.in_helpers(self._request.id, self._load, 2):
            return self._run.racer.counts(self._entrant(), commit)

    def outputs(self, commit: str | None) -> Outputs | None:
        device = self._run.context.device
        if device.target or why_alone(self._request, self._case.settings, device):
            return None
        opponent = functools.partial(self._run.opponent, commit, self._case.entry, self._found.sources)
        return compare_outputs(self._run, self._request, self._entrant(), opponent, self._load)

    @functools.cached_property
    def _load(self) -> Load:
        return self._run.room.load(self._request, self._case.work.of("peak_bytes"))

    def _entrant(self) -> Entrant:
        case, request = self._case, self._request
        plan = request.plan(_PLAINLY, self._run.context.device)
        workload = replace(self._workload, method=plan.method, l2=plan.l2)
        entered = entrant(self._run, request, case.entry, workload, case.settings, self._found, _PLAINLY)
        return entered._replace(is_large=self._load.is_large)

    def main(self) -> Main | None:
        return self._run.main(self._case.entry, self._found.sources)
