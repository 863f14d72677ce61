"""From one call of a fixture to its result."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from .. import stats, units
from ..devices.lock import PATIENCE_S
from ..errors import GpuperfError
from ..gate import differences, rule, witnesses
from ..gate.case import Case
from ..gate.device_noise import is_device_time
from ..gate.judgement import Judgement
from ..notes import note
from ..records import Note, Result, Workload
from ..settings import Settings
from ..timing import launch_time, tracers
from ..timing.sampler import Pass, Sampler, sampling, take_passes
from ..work import Work
from . import figures, selection, workloads
from .changes import Changes, Found
from .confirming import Confirming
from .context import Context
from .counting import Counting, good_commit, held_to
from .iterations import IterationReports
from .live_lab import SCATTERED, LiveLab, commit_to_race
from .progress import announce
from .renames import Renames
from .request import Request

__tracebackhide__ = True


class _Begun(NamedTuple):
    request: Request
    settings: Settings
    workload: Workload
    sampler: Sampler
    reports: IterationReports | None


class Measuring:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._said_waiting = False
        self.renames = Renames(context.baselines, context.config.rootpath)
        self.changes = Changes(context)
        self.benchmark_files: set[str] = set()
        self.confirming = Confirming(context, self.changes, self.benchmark_files)
        self.counting = Counting(self.confirming, self.renames)

    def measure(self, requests: Sequence[Request], settings: Settings, notes: tuple[Note, ...]) -> list[Result]:
        """There are several requests in a ``compare``, whose implementations take turns."""
        with self.confirming.time_limit.paused(PATIENCE_S):
            self._context.device.wait_until_free(self._say_waiting)
        with tracers.off(), contextlib.ExitStack() as stack:
            begun = [self._begin(request, settings, stack) for request in requests]
            passes = take_passes([each.sampler for each in begun])
            reference_s = _reference_s(requests, passes)
            return [self._finish(each, first, notes, reference_s) for each, first in zip(begun, passes, strict=True)]

    def _begin(self, request: Request, settings: Settings, stack: contextlib.ExitStack) -> _Begun:
        device = self._context.device
        plan = request.plan(settings, device)
        workload = workloads.describe(request, device, plan)
        reports = IterationReports(self._context, request, settings, workload) if settings.report_dir else None
        sampler = stack.enter_context(sampling(request.subject, device, plan, reports, warm=False))
        sampler.warm_up()  # Here, so that contextlib is not in the traceback of the user's error.
        return _Begun(request, settings, workload, sampler, reports)

    def _finish(self, begun: _Begun, first: Pass, notes: tuple[Note, ...], reference_s: float | None) -> Result:
        request, _, _, sampler, reports = begun
        lockstep = request.subject.lockstep
        checked = lockstep.notes(_checked(request, sampler))
        entry = self._context.baselines.timed(request.id)
        work, work_notes = self._count(begun)
        against = commit_to_race(self._context, request, entry, begun.settings)
        found = self.changes.of(request.item, entry.baseline if entry else None, against)
        own_notes = (*first.notes, *found.notes, *request.notes(), *checked, *work_notes)
        case = self._case(begun, first, found, against)
        lab = LiveLab(self.confirming, request, sampler, case, found, first.reading, own_notes)
        counted = self.counting.case(request, work, begun.workload, begun.settings, found, against) if work else None
        judgement = lab.in_step(lambda: self._judge(begun, case, lab, counted))

        median_s = stats.rounded(first.reading.median_s, 7)
        with sampler.aside():
            rates, rate_notes = figures.rates(request, sampler, median_s)
            request.finish()
        lockstep.share(None)  # No rank has a result unless all have.
        guess = self.renames.about(request.id, case.workload, judgement, self._context.against)
        measured = {
            **_measured(begun, first, case),
            **rates,
            "median_s": median_s,
            "peak_bytes": work.of("peak_bytes") if work and work.device == "cpu" else case.peak_bytes,
            "speedup": _speedup(first, judgement, reference_s),
        }
        return Result(
            id=request.id,
            kernel=selection.marked(request.item).kernel,
            renamed_from=guess.was,
            sources=found.sources,
            distributions=found.distributions,
            environment=found.environment,
            best=stats.quickest(lab.passes) if len(lab.passes) > 1 else None,
            launches=(lab.launches or ()) if is_device_time(first.reading) else (),
            contest=request.contest,
            metrics=figures.own_metrics(request, measured),
            attempt=getattr(request.item, "execution_count", 1),
            notes=tuple(dict.fromkeys((*lab.notes, *(reports.finish() if reports else ()), *notes, *rate_notes))),
            **measured,
            **_held_to(case, judgement),
            good_commit=good_commit(judgement, entry, counted.case.entry if counted else None),
            **held_to(counted),
            **judgement.fields(guess.words),
        )

    def _count(self, begun: _Begun) -> tuple[Work | None, list[Note]]:
        """After the samples, so as to change none. ``versus`` has no baseline."""
        plan = begun.sampler.plan
        # Other ranks may be making just as many calls, without pytest.
        has_fixed_calls = plan.exact or (plan.timing.max_iters and begun.request.subject.lockstep.in_group)
        if has_fixed_calls or begun.request.min_speedup:
            return None, []
        try:
            work = self.counting.count(begun.request, begun.settings, is_timed=True)
        except GpuperfError as error:
            return None, [note("not-counted", f"its work was not counted: {error}")]
        text = "its calls differ in their work, so only --gpuperf-count weighs and records that"
        is_gated = self._context.update or begun.request.id in self._context.baselines
        return work, [note("work-varies", text)] if work.most and is_gated else []

    def _case(self, begun: _Begun, first: Pass, found: Found, against: str | None) -> Case:
        context, request, sampler = self._context, begun.request, begun.sampler
        lockstep = request.subject.lockstep
        entry = context.baselines.timed(request.id)
        changes = entry and differences.environment(entry.baseline, found.versions, found.environment, found.sources)
        return Case(
            entry=entry,
            workload=replace(begun.workload, world_size=lockstep.world_size, backend=lockstep.backend),
            # An update replaces the baseline that a verdict is about, so it confirms nothing.
            settings=replace(begun.settings, confirm="off") if context.update else begun.settings,
            against=against,
            is_named=context.against is not None,
            min_speedup=request.min_speedup,
            exact_calls=sampler.plan.exact,
            peak_bytes=lockstep.most_known(sampler.timer.peak_bytes),
            host_s=lockstep.most_known(launch_time.measure(sampler, first.reading.median_s)),
            graph_breaks=request.subject.graph_breaks,
            same_files=found.same_files,
            same_tree=found.same_tree if context.repo else found.same_files,  # With no git, no more can be known.
            versions=found.versions,
            environment=changes or {},
            allowances=context.branch.allowances_for(request.id),
        )

    def _judge(self, begun: _Begun, case: Case, lab: LiveLab, counted: rule.Counted | None) -> Judgement:
        if self._context.update:
            _take_calm_pass(begun, lab)
        judgement = rule.judge(case, lab, counted)
        timed = judgement.timed
        if case.is_named or case.min_speedup or timed.reason == "unreliable":
            return judgement
        if timed.verdict not in ("unchanged", "inconclusive"):  # It may be accepted or recorded.
            _take_calm_pass(begun, lab)
        if self._context.update or timed.verdict in ("new", "incomparable"):
            lab.notes += _scatter(lab)
        may_trace = begun.settings.confirm in ("auto", "race") and lab.launches is None
        if may_trace and self._wants_launches(case, lab, judgement):
            lab.trace()
        return judgement

    def _wants_launches(self, case: Case, lab: LiveLab, judgement: Judgement) -> bool:
        """Whether this is device time that is likely to become a baseline."""
        context, timed = self._context, judgement.timed
        if lab.lockstep.in_group or not is_device_time(lab.passes[0]):
            return False
        if case.entry is None or timed.verdict == "incomparable":
            return context.update or "json" in context.outputs
        if context.update:
            return timed.verdict != "unchanged" or not case.entry.baseline.launches
        return judgement.worst.verdict == "slower" and judgement.worst.waiver != "inherited"

    def _say_waiting(self) -> None:
        if not self._said_waiting:
            self._said_waiting = True
            announce(self._context.config, f"waiting for {self._context.device.torch}, which is busy or hot")


def _reference_s(requests: Sequence[Request], passes: Sequence[Pass]) -> float | None:
    for request, taken in zip(requests, passes, strict=True):
        if request.contest and request.contest.implementation == request.contest.reference:
            return taken.reading.median_s
    return None


def _checked(request: Request, sampler: Sampler) -> list[Note]:
    if request.checks is None:
        return []
    with sampler.aside():
        is_capped = sampler.plan.timing.max_iters is not None
        notes = request.checks.after_timing(is_capped=is_capped, is_checked=request.check_again is not None)
        notes += request.check_again() if request.check_again else []
        sampler.timer.device.synchronize()
    return notes


def _take_calm_pass(begun: _Begun, lab: LiveLab) -> None:
    """A baseline from a disturbed moment would hide regressions. A test that limits its own sampling is obeyed."""
    plan = begun.sampler.plan
    if not (plan.timing.max_iters or plan.timing.max_ms or plan.exact or begun.settings.confirm == "off"):
        lab.take_passes(lambda passes: any(map(lab.is_calm, passes)) or len(passes) >= witnesses.MOST_PASSES)


def _scatter(lab: LiveLab) -> list[Note]:
    if (stats.quickest(lab.passes).jitter or 0.0) <= SCATTERED:
        return []
    text = f"its samples scatter by over {units.percent(SCATTERED)}, so only its quickest calls are gated closely"
    return [note("scattered", f"{text}; if the machine was busy, record it again")]


def _speedup(first: Pass, judgement: Judgement, reference_s: float | None) -> float | None:
    if reference_s:
        return stats.rounded(reference_s / first.reading.median_s)
    timed = judgement.timed
    return stats.rounded(1 / timed.ratio) if timed.kind == "speedup" and timed.ratio else None


def _measured(begun: _Begun, first: Pass, case: Case) -> dict[str, Any]:
    reading, compile_s = first.reading, begun.request.subject.compile_s
    return {
        **vars(case.workload),
        "samples_s": first.samples_s,
        "ranks": first.ranks,
        "calls": begun.sampler.calls,
        "jitter": reading.jitter and stats.rounded(reading.jitter, 3),
        "cpu_share": reading.cpu_share,
        "probes_s": reading.probes_s,
        "host_s": case.host_s,
        "compile_s": compile_s and stats.rounded(compile_s, 3),
        "graph_breaks": case.graph_breaks,
    }


def _held_to(case: Case, judgement: Judgement) -> dict[str, Any]:
    settings = case.settings
    held: dict[str, Any] = {"allowances": case.allowances, "budget_s": settings.budget, "min_speedup": case.min_speedup}
    if case.min_speedup is None:
        held["tolerance"] = settings.tolerance
        held["memory_tolerance"] = settings.memory_tolerance
        held["launch_tolerance"] = settings.launch_tolerance
    if case.entry:
        held["baseline_s"] = case.entry.baseline.median_s
        held["baseline_bytes"] = case.entry.baseline.peak_bytes
        held["changed"] = (*(() if case.same_files else ("the project's files",)), *case.environment.values())
    else:
        held["baseline_bytes"] = next((each.old for each in judgement.findings if each.kind == "memory"), None)
    return held
