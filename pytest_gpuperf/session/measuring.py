"""From one call of a fixture to its result."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

from .. import stats
from ..checks import bus, ceilings, operators
from ..distributed import groups
from ..gate.device_noise import is_device_time
from ..gate.evidence import Case, Evidence
from ..gate.judgement import Judgement
from ..gate.rules.budget import OVER
from ..gate.rules.inherited import INHERITED
from ..gate.rules.spoiled import SPOILED
from ..gate.rules.stored import STEADY
from ..notes import note
from ..records import Measurement, Note, Result
from ..settings import Settings
from ..timing import across, inputs, launch_time
from ..timing.lockstep import Lockstep
from ..timing.sampler import Pass, Sampler, sampling, take_passes
from . import metrics, selection, workloads
from .changes import Changes
from .context import Context
from .gathering import Asking, Gatherer
from .iterations import IterationReports
from .progress import announce
from .ranks.job import Job
from .renames import Guess, Renames
from .request import Request

__tracebackhide__ = True


class _Begun(NamedTuple):
    request: Request
    case: Case
    sampler: Sampler
    reports: IterationReports | None


def measurement_of(result: object, figures: Mapping[str, Any]) -> Measurement[Any]:
    return Measurement(
        result, True, **{spec.name: figures[spec.name] for spec in fields(Measurement) if spec.name in figures}
    )


def _checked(request: Request, sampler: Sampler) -> list[Note]:
    if request.checks is None:
        return []
    notes = request.checks.after_timing(is_capped=sampler.plan.timing.max_iters is not None)
    notes += request.checks.against(request.versus) if request.versus else []
    sampler.timer.device.synchronize()
    return notes


def _rates(request: Request, sampler: Sampler, median_s: float) -> tuple[dict[str, Any], list[Note]]:
    flops, notes = operators.count_flops(request.subject) if request.flops == "auto" else (request.flops, [])
    if not (flops or request.nbytes):
        return {}, notes
    device, given = sampler.timer.device, inputs.tensors(request.subject, str(request.item.path))
    dtype = ceilings.arithmetic_of(given[0] or given[1], device)
    lockstep = request.subject.lockstep
    in_memory = None if lockstep.active else request.nbytes  # Else it is the links that bind.
    share = ceilings.share(device, median_s, sampler.plan.l2, in_memory, flops, dtype)
    rates = {"tflops": flops and flops / 1e12 / median_s, "gbps": request.nbytes and request.nbytes / 1e9 / median_s}
    if rates["gbps"] and lockstep.active and (collective := lockstep.collective(request.subject)):
        rates["bus_gbps"] = rates["gbps"] * bus.factor(*collective)
    rounded = {name: rate and stats.rounded(rate) for name, rate in rates.items()}
    return {**rounded, "peak_share": share.share, "bound": share.bound}, [*notes, *share.notes]


class Measuring:
    def __init__(self, context: Context, job: Job) -> None:
        self._context, self._job = context, job
        self.renames = Renames(context.baselines, context.config.rootpath)
        self.changes = Changes(context)
        self._said_waiting = False
        self.benchmark_files: set[str] = set()
        self.gatherer = Gatherer(context, self.changes, self.benchmark_files)

    def measure(self, requests: Sequence[Request], settings: Settings, notes: tuple[Note, ...]) -> list[Result]:
        device = self._context.device
        device.wait_until_free(self._say_waiting)
        with contextlib.ExitStack() as stack:
            begun = [self._begin(request, settings, stack) for request in requests]
            passes = take_passes([each.sampler for each in begun])
            medians = {
                each.contest and each.contest.implementation: p.reading.median_s
                for each, p in zip(requests, passes, strict=True)
            }
            base_s = medians[requests[0].contest.reference] if requests[0].contest else None
            return [
                self._finish(each, first, settings, notes, base_s) for each, first in zip(begun, passes, strict=True)
            ]

    def _begin(self, request: Request, settings: Settings, stack: contextlib.ExitStack) -> _Begun:
        context, device = self._context, self._context.device
        plan = request.plan(settings, device)
        entry = context.baselines.get(request.id)
        case = Case(
            entry=entry,
            grants=context.branch.grants(request.id),
            on_branch=bool(not context.update and context.branch.base(entry)),
            workload=workloads.describe(request, device, plan),
            settings=replace(settings, confirm="off") if context.update else settings,
            against=context.against,
            min_speedup=request.min_speedup,
            exact_calls=plan.exact,
        )
        reports = IterationReports(context, request, settings, case.workload) if settings.report_dir else None
        sampler = stack.enter_context(sampling(request.subject, device, plan, reports, warm=False))
        sampler.warm_up()  # Here, so that contextlib is not in the traceback of the user's error.
        return _Begun(request, case, sampler, reports)

    def _finish(
        self, begun: _Begun, first: Pass, settings: Settings, notes: tuple[Note, ...], base_s: float | None
    ) -> Result:
        request, case, sampler, reports = begun
        entry, subject, lockstep = case.entry, request.subject, request.subject.lockstep
        with sampler.aside():
            own = _checked(request, sampler)
        peak_bytes, checked = across.most(lockstep, sampler.timer.peak_bytes), across.notes(lockstep, own)
        case = self._among_ranks(case, lockstep)
        found = self.changes.of(request.item, entry.baseline if entry else None)
        case = replace(case, versions=found.versions, sources=found.sources, same_files=found.same_files)
        own_notes, asking = (*first.notes, *found.notes, *request.notes(), *checked), Asking(request, case, found.read)
        host_s, breaks = (
            across.most(lockstep, launch_time.measure(sampler, first.reading.median_s)),
            subject.graph_breaks,
        )
        evidence = Evidence(
            passes=(first.reading,), notes=own_notes, peak_bytes=peak_bytes, host_s=host_s, graph_breaks=breaks
        )
        judgement, evidence = self.gatherer.judge(asking, sampler, evidence)
        untimed = evidence.look is not None and evidence.look.reading is None
        if not (evidence.look or evidence.traces) and self._wants_launches(settings.confirm, case, evidence, judgement):
            evidence = self.gatherer.traced(asking, evidence)
        median_s, gated = stats.rounded(first.reading.median_s, 7), request.versus is None
        with sampler.aside():
            rates, rate_notes = _rates(request, sampler, median_s)
            request.finish()
        lockstep.share(None)  # No rank has a result unless all have.
        failure = evidence.look.failure if evidence.look else ""
        code, what = ("no-second-look", "second look") if untimed else ("no-trace", "trace")
        look_notes = [note(code, f"no {what}: {failure}")] if failure else []
        guess = Guess()
        if judgement.verdict in ("new", "incomparable") and not case.against:
            guess = self.renames.guess(request.id, case.workload, is_new=entry is None)
        judgement = judgement.adding(
            guess.words, *(reports.finish() if reports else ()), *notes, *look_notes, *rate_notes
        )
        speedup = (
            base_s / first.reading.median_s if base_s else None if gated else judgement.ratio and 1 / judgement.ratio
        )
        figures = {
            **vars(case.workload),
            **rates,
            "median_s": median_s,
            "samples_s": first.samples_s,
            "ranks": first.ranks,
            "calls": sampler.calls,
            "host_s": host_s,
            "peak_bytes": peak_bytes,
            "speedup": speedup and stats.rounded(speedup),
            "compile_s": subject.compile_s and stats.rounded(subject.compile_s, 3),
        }
        wants_result = request.checks and any(map(callable, request.metrics.values()))
        result = request.checks.first_result() if request.checks and wants_result else subject.result
        return Result(
            id=request.id,
            kernel=selection.marked(request.item).kernel,
            baseline_s=entry.baseline.median_s if entry else None,
            baseline_bytes=entry.baseline.peak_bytes
            if entry
            else next((h.old_peak_bytes for h in evidence.heats), None),
            allowances=case.grants,
            renamed_from=guess.was,
            tolerance=settings.tolerance if gated else None,
            memory_tolerance=settings.memory_tolerance if gated else None,
            launch_tolerance=settings.launch_tolerance if gated else None,
            budget_s=settings.budget,
            min_speedup=request.min_speedup,
            jitter=None if first.reading.jitter is None else stats.rounded(first.reading.jitter, 3),
            cpu_share=first.reading.cpu_share,
            probes_s=first.reading.probes_s,
            sources=found.sources,
            distributions=found.distributions,
            launches=(evidence.launches or ()) if is_device_time(first.reading) else (),
            graph_breaks=breaks,
            contest=request.contest,
            metrics=metrics.evaluated(request.metrics, measurement_of(result, figures)),
            attempt=getattr(request.item, "execution_count", 1),
            **figures,
            **judgement.fields(*own_notes),
        )

    def _among_ranks(self, case: Case, lockstep: Lockstep) -> Case:
        case = replace(case, workload=replace(case.workload, world_size=lockstep.world_size, backend=lockstep.backend))
        if case.settings.confirm == "off" or not (
            lockstep.active or (groups.is_distributed() and self._job.board.links)
        ):
            return case
        return replace(case, is_rank=True, settings=replace(case.settings, confirm="rerun"))

    def _wants_launches(self, confirm: str, case: Case, evidence: Evidence, judgement: Judgement) -> bool:
        """Whether this result is likely to become a baseline, and its test may be run in another process."""
        context = self._context
        if (
            confirm in ("rerun", "off")
            or (case.workload.world_size or 1) > 1
            or case.against
            or case.min_speedup
            or groups.is_distributed()
        ):
            return False
        if judgement.reason == SPOILED or not is_device_time(evidence.passes[0]):
            return False
        if case.entry is None or judgement.verdict == "incomparable":
            return context.update or "json" in context.outputs
        if context.update:
            return judgement.reason != STEADY or not case.entry.baseline.launches
        return judgement.verdict == "slower" and judgement.reason not in (OVER, INHERITED)

    def _say_waiting(self) -> None:
        if not self._said_waiting:
            self._said_waiting = True
            announce(self._context.config, f"waiting for {self._context.device.torch}, which is busy or hot")
