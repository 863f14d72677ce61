"""From one call of a fixture to its result."""

from dataclasses import replace

from .. import stats
from ..gate.device_noise import is_device_time
from ..gate.evidence import Case, Evidence
from ..gate.judgement import Judgement
from ..gate.rules.budget import OVER
from ..gate.rules.inherited import INHERITED
from ..gate.rules.spoiled import SPOILED
from ..gate.rules.stored import STEADY
from ..notes import note
from ..records import Note, Result
from ..settings import Settings
from ..timing.sampler import sampling
from . import selection, workloads
from .changes import Changes
from .context import Context
from .gathering import Asking, Gatherer
from .iterations import IterationReports
from .progress import announce
from .renames import Guess, Renames
from .request import Request


class Measuring:
    def __init__(self, context: Context) -> None:
        self._context = context
        self.renames = Renames(context.baselines, context.config.rootpath)
        self.changes = Changes(context)
        self._said_waiting = False
        self.benchmark_files: set[str] = set()
        self.gatherer = Gatherer(context, self.changes, self.benchmark_files)

    def measure(self, request: Request, settings: Settings, notes: tuple[Note, ...]) -> Result:
        __tracebackhide__ = True
        context, device = self._context, self._context.device
        plan = replace(request.plan(settings, device), lockstep=workloads.lockstep(request))
        alone = context.update or plan.lockstep.active  # A rank cannot go off by itself to gather more evidence.
        entry = context.baselines.get(request.id)
        case = Case(
            entry=entry,
            grants=context.branch.grants(request.id),
            on_branch=bool(entry and not context.update and context.branch.base(entry)),
            workload=workloads.describe(request, device, plan),
            settings=replace(settings, confirm="off") if alone else settings,
            against=context.against,
            min_speedup=request.min_speedup,
            exact_calls=plan.exact,
        )
        reports = IterationReports(context, request, settings, case.workload) if settings.report_dir else None
        device.wait_until_free(self._say_waiting)
        with sampling(request.subject, device, plan, reports) as sampler:
            first, peak_bytes = sampler.take_pass(), sampler.timer.peak_bytes
            found = self.changes.of(request.item, case.entry.anchor if case.entry else None)
            case = replace(case, versions=found.versions, sources=found.sources, same_files=found.same_files)
            own_notes = first.notes + found.notes + request.notes()
            host_s = sampler.launch_time(first.reading.median_s)
            evidence = Evidence(passes=(first.reading,), notes=own_notes, peak_bytes=peak_bytes, host_s=host_s)
            judgement, evidence = self.gatherer.judge(Asking(request, case, found.read), sampler, evidence)
            untimed = evidence.look is not None and evidence.look.reading is None
            if not (evidence.look or evidence.traces) and self._wants_launches(settings, case, evidence, judgement):
                evidence = self.gatherer.traced(Asking(request, case, found.read), evidence)
            with sampler.aside():
                request.finish()
        failure = evidence.look.failure if evidence.look else ""
        code, what = ("no-second-look", "second look") if untimed else ("no-trace", "trace")
        look_notes = [note(code, f"no {what}: {failure}")] if failure else []
        guess = Guess()
        if judgement.verdict in ("new", "incomparable") and not case.against:
            guess = self.renames.guess(request.id, case.workload, is_new=entry is None)
            judgement = judgement.adding(guess.words)
        judgement = judgement.adding("", *(reports.finish() if reports else ()), *notes, *look_notes)
        median_s, gated = stats.rounded(first.reading.median_s, 7), request.versus is None
        return Result(
            id=request.id,
            kernel=selection.marked(request.item).kernel,
            baseline_s=case.entry.anchor.median_s if case.entry else None,
            baseline_bytes=entry.anchor.peak_bytes if entry else next((h.old_peak_bytes for h in evidence.heats), None),
            allowances=case.grants,
            renamed_from=guess.was,
            tolerance=settings.tolerance if gated else None,
            memory_tolerance=settings.memory_tolerance if gated else None,
            launch_tolerance=settings.launch_tolerance if gated else None,
            budget_s=settings.budget,
            min_speedup=request.min_speedup,
            median_s=median_s,
            jitter=None if first.reading.jitter is None else stats.rounded(first.reading.jitter, 3),
            calls=sampler.calls,
            host_s=host_s,
            peak_bytes=peak_bytes,
            tflops=stats.rounded(request.flops / 1e12 / median_s) if request.flops else None,
            gbps=stats.rounded(request.nbytes / 1e9 / median_s) if request.nbytes else None,
            cpu_share=first.reading.cpu_share,
            probes_s=first.reading.probes_s,
            sources=found.sources,
            distributions=found.distributions,
            launches=(evidence.launches or ()) if is_device_time(first.reading) else (),
            attempt=getattr(request.item, "execution_count", 1),
            samples_s=first.samples_s,
            **vars(case.workload),
            **judgement.fields(*own_notes),
        )

    def _wants_launches(self, settings: Settings, case: Case, evidence: Evidence, judgement: Judgement) -> bool:
        """Whether this result is likely to become an anchor, and its test may be run in another process."""
        context = self._context
        if settings.confirm in ("rerun", "off") or case.against or case.min_speedup or workloads.is_distributed():
            return False
        if judgement.reason == SPOILED or not is_device_time(evidence.passes[0]):
            return False
        if case.entry is None or judgement.verdict == "incomparable":
            return context.update or "json" in context.outputs
        if context.update:
            return judgement.reason != STEADY or not case.entry.anchor.launches
        return judgement.verdict == "slower" and judgement.reason not in (OVER, INHERITED)

    def _say_waiting(self) -> None:
        if not self._said_waiting:
            self._said_waiting = True
            announce(self._context.config, f"waiting for {self._context.device.torch}, which is busy or hot")
