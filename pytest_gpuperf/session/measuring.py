"""From one call of a fixture to its result."""

from dataclasses import replace

from .. import stats
from ..gate.evidence import Case, Evidence
from ..notes import note
from ..provenance.git import GitError
from ..records import Note, Result, Sources
from ..settings import Settings
from ..timing.sampler import sampling
from . import selection, workloads
from .context import Context
from .gathering import Gatherer
from .iterations import IterationReports
from .loaded_files import LoadedFiles
from .renames import Renames
from .request import Request


class Measuring:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.renames = Renames(context.baselines, context.config.rootpath)
        self.loaded = LoadedFiles(context.repo) if context.repo else None
        self.benchmark_files: set[str] = set()
        self.gatherer = Gatherer(context, self.benchmark_files)

    def measure(self, request: Request, settings: Settings, notes: tuple[Note, ...]) -> Result:
        __tracebackhide__ = True
        context, device = self._context, self._context.device
        plan = replace(request.plan(settings, device), lockstep=workloads.lockstep(request))
        alone = context.update or plan.lockstep.active  # A rank cannot go off by itself to gather more evidence.
        case = Case(
            entry=context.baselines.get(request.id),
            workload=workloads.describe(request, device, plan),
            settings=replace(settings, confirm="off") if alone else settings,
            versions=context.versions,
            against=context.against,
            min_speedup=request.min_speedup,
            exact_calls=plan.exact,
        )
        reports = IterationReports(context, request, settings, case.workload) if settings.report_dir else None
        with sampling(request.subject, device, plan, reports) as sampler:
            first, peak_bytes = sampler.take_pass(), sampler.timer.peak_bytes
            sources, git_notes = self._sources(request)
            evidence = Evidence(passes=(first.reading,), notes=first.notes, peak_bytes=peak_bytes)
            judgement = self.gatherer.judge(request, sampler, case, evidence)
            with sampler.aside():
                request.finish()
        if judgement.verdict in ("new", "incomparable") and not case.against:
            judgement = judgement.adding(self.renames.hint(request.id, case.workload, is_new=case.entry is None))
        judgement = judgement.adding("", *(reports.finish() if reports else ()), *git_notes, *notes)
        median_s, gated = stats.rounded(first.reading.median_s, 7), request.versus is None
        return Result(
            id=request.id,
            kernel=selection.marked(request.item).kernel,
            baseline_s=case.entry.anchor.median_s if case.entry else None,
            tolerance=settings.tolerance if gated else None,
            memory_tolerance=settings.memory_tolerance if gated else None,
            budget_s=settings.budget,
            min_speedup=request.min_speedup,
            median_s=median_s,
            jitter=None if first.reading.jitter is None else stats.rounded(first.reading.jitter, 3),
            calls=sampler.calls,
            host_s=sampler.host_s,
            peak_bytes=peak_bytes,
            tflops=stats.rounded(request.flops / 1e12 / median_s) if request.flops else None,
            gbps=stats.rounded(request.nbytes / 1e9 / median_s) if request.nbytes else None,
            cpu_share=first.reading.cpu_share,
            probes_s=first.reading.probes_s,
            sources=sources,
            attempt=getattr(request.item, "execution_count", 1),
            samples_s=first.samples_s,
            **vars(case.workload),
            **judgement.fields(*first.notes),
        )

    def _sources(self, request: Request) -> tuple[Sources | None, list[Note]]:
        error = self._context.git_error
        try:
            if self.loaded:
                return self.loaded.sources(request.item), []
        except GitError as failure:
            error = f"git failed: {failure}"
        return None, [note("git-failed", error)] if error else []
