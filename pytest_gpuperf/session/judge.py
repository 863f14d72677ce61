"""From one call of the fixture to its result: measure, then gather as much evidence as the verdict needs."""

from __future__ import annotations

from dataclasses import replace

from ..confirm import versus
from ..confirm.evidence import Evidence
from ..confirm.rerun import Rerun
from ..gate import screen, stats, stored
from ..gate.judgement import Judgement
from ..records import Result, Workload
from ..settings import Settings
from ..timing.methods import Method
from ..timing.sampler import Pass, Sampler, sampling
from . import racing, selection, workloads
from .context import Context
from .fixture import Request
from .provenance import Provenance
from .renames import Renames
from .reporting import Reporting


class Judge:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.renames = Renames(context.baselines, context.config.rootpath)
        self.provenance = Provenance(context.repo) if context.repo else None
        self.benchmark_files: set[str] = set()
        self._progress = racing.Progress(context.config)
        launch = racing.launch(context, self.benchmark_files)
        self.evidence = Evidence(context.repo, context.baselines.path, context.versions, launch, self._progress)

    def measure(self, request: Request, settings: Settings) -> Result:
        __tracebackhide__ = True
        context = self._context
        method = workloads.own_method(request, settings) or context.method(settings, "gpuperf.measure()")
        workload = workloads.describe(request, context.device, method)
        lockstep = workloads.lockstep(request)
        reporting = Reporting(context, request, settings, workload) if settings.report_dir else None
        with sampling(request.subject, context.device, method, settings, reporting, lockstep) as sampler:
            first = sampler.take_pass()
            result = self._unjudged(request, settings, workload, sampler, first)
            if context.update or lockstep.active:  # A rank cannot go off alone to gather more evidence.
                settings = replace(settings, confirm="off")
            judgement = self._decide(
                request,
                result,
                Rerun(sampler, first, allowed=settings.confirm != "off", sparing=request.spare_calls),
                method,
                settings,
            )
            if request.after:
                with sampler.aside():
                    request.after()
        judgement = judgement.adding("", *(reporting.finish() if reporting else ()))
        return replace(judgement.applied_to(result), calls=sampler.calls)

    def _unjudged(
        self, request: Request, settings: Settings, workload: Workload, sampler: Sampler, first: Pass
    ) -> Result:
        median_s, stored_later = stats.rounded(first.reading.median_s, 7), request.versus is None
        return Result(
            id=request.id,
            kernel=selection.marked(request.item).kernel,
            verdict="new",
            reason="no-baseline",
            baseline_s=entry.anchor.median_s if (entry := self._context.baselines.get(request.id)) else None,
            tolerance=settings.tolerance if stored_later else None,
            memory_tolerance=settings.memory_tolerance if stored_later else None,
            budget_s=settings.budget,
            min_speedup=None if stored_later else request.min_speedup,
            median_s=median_s,
            jitter=None if first.reading.jitter is None else stats.rounded(first.reading.jitter, 3),
            calls=sampler.calls,
            host_s=sampler.host_s,
            peak_bytes=sampler.timer.peak_bytes,
            tflops=stats.rounded(request.flops / median_s / 1e12) if request.flops else None,
            gbps=stats.rounded(request.nbytes / median_s / 1e9) if request.nbytes else None,
            cpu_share=first.reading.cpu_share,
            probes_s=first.reading.probes_s,
            sources=self.provenance.sources(request.item) if self.provenance else None,
            notes=first.notes,
            samples_s=first.samples_s,
            **vars(workload),
        )

    def _decide(self, request: Request, result: Result, rerun: Rerun, method: Method, settings: Settings) -> Judgement:
        __tracebackhide__ = True
        context = self._context
        if result.spoiled:
            return screen.spoiled(result.notes)
        budget = None if settings.budget is None else rerun.against_budget(settings.budget)
        if budget and budget.verdict != "unchanged":
            return budget
        if request.versus is not None:
            with sampling(request.versus, context.device, method, settings) as theirs:
                return versus.compare(rerun.sampler, theirs, request.min_speedup)
        self._progress.begin(request.id)
        entrant, entry = racing.entrant(context, request, result, settings), context.baselines.get(result.id)
        if context.against:
            return self.evidence.against_commit(context.against, result, entrant, settings)
        if entry is None and budget:
            return budget
        if entry is None or screen.differences(entry.workload, result.workload):
            return screen.unmatched(entry, result.workload).adding(self.renames.hint(result, is_new=entry is None))
        judgement = self.evidence.against_entry(entry, entrant, rerun, settings)
        judgement = stored.with_memory(judgement, entry.anchor.peak_bytes, result.peak_bytes, settings.memory_tolerance)
        return judgement.adding("", *screen.version_notes(entry.anchor.versions, context.versions))
