"""From one call of the fixture to its result: measure, then gather as much evidence as the verdict needs."""

from __future__ import annotations

from dataclasses import replace

from ..confirm.rerun import Rerun
from ..gate import screen, stats, stored
from ..gate.judgement import Judgement
from ..records import Result
from ..settings import Settings
from ..timing import inputs
from ..timing.sampler import Pass, Sampler, sampling
from . import params, selection
from .context import Context
from .fixture import Request
from .provenance import Provenance
from .renames import Renames


class Judge:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.renames = Renames(context.baselines, context.config.rootpath)
        self.provenance = Provenance(context.repo) if context.repo else None

    def measure(self, request: Request, settings: Settings) -> Result:
        __tracebackhide__ = True
        context, item = self._context, request.item
        method = context.method(settings, "gpuperf.measure()")
        passed, referred = inputs.tensors(request.subject, str(item.path))
        inputs.check_devices(passed, context.device.torch)
        shapes = inputs.describe(passed, referred)
        with sampling(request.subject, context.device, method, settings) as sampler:
            first = sampler.take_pass()
            median_s = stats.rounded(first.reading.median_s, 7)
            result = Result(
                id=request.id,
                kernel=selection.marked(item).kernel,
                method=method.name,
                verdict="new",
                reason="no-baseline",
                tolerance=settings.tolerance,
                memory_tolerance=settings.memory_tolerance,
                budget_s=settings.budget,
                median_s=median_s,
                calls=sampler.calls,
                host_s=sampler.host_s,
                peak_bytes=sampler.timer.peak_bytes,
                tflops=stats.rounded(request.flops / median_s / 1e12) if request.flops else None,
                gbps=stats.rounded(request.nbytes / median_s / 1e9) if request.nbytes else None,
                l2=method.l2,
                threads=context.device.threads(),
                params=params.of(item),
                inputs=shapes,
                cpu_share=first.reading.cpu_share,
                probes_s=first.reading.probes_s,
                sources=self.provenance.sources(item) if self.provenance else None,
                notes=first.notes,
                samples_s=first.samples_s,
            )
            judgement = self._decide(result, sampler, first, settings)
            return replace(judgement.applied_to(result), calls=sampler.calls)

    def _decide(self, result: Result, sampler: Sampler, first: Pass, settings: Settings) -> Judgement:
        __tracebackhide__ = True
        context = self._context
        entry = context.baselines.get(result.id)
        if result.spoiled:
            return screen.spoiled(result.notes)
        rerun = Rerun(sampler, first, allowed=settings.confirm != "off" and not context.update)
        if settings.budget is not None:
            judgement = rerun.against_budget(settings.budget)
            if judgement.verdict != "unchanged" or entry is None:
                return judgement
        if entry is None or entry.workload != result.workload:
            judgement = screen.unmatched(entry, result.workload)
            return judgement.adding(self.renames.hint(result, is_new=entry is None))
        judgement = rerun.against_entry(entry, settings.tolerance)
        judgement = stored.with_memory(judgement, entry.anchor.peak_bytes, result.peak_bytes, settings.memory_tolerance)
        return judgement.adding("", *screen.version_notes(entry.anchor.versions, context.versions))
