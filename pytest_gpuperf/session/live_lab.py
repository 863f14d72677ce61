"""The gate's lab in a live run. It works inside the fixture call, so the test's autocast and no_grad still hold."""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from ..checks import names
from ..devices.cpu import Device
from ..errors import NoRace
from ..gate import rounds
from ..gate.case import Case, Enough, Heading, Lab, Main, Outputs, Traces, Trial
from ..gate.judgement import Judgement
from ..lab.opening import Entrant
from ..lab.protocol import Open
from ..notes import note
from ..records import AnyEntry, Finding, Note, Reading, Workload
from ..settings import Settings, Timing
from ..store.codec import from_json
from ..timing import turns
from ..timing.sampler import Sampler, sampling
from . import real_files
from .changes import Found
from .confirming import Confirming
from .context import Context
from .helper import conditions
from .request import Request
from .room import Load

__tracebackhide__ = True
CALM = 1.2
"""The most that the probe of the interpreter may read, over its quickest, in a pass that counts as undisturbed."""
SCATTERED = 0.25
"""Jitter above this is taken for a disturbance."""
_TOO_LARGE = "its fixtures are too large to load in one more process"


class LiveLab(Lab):
    def __init__(
        self,
        run: Confirming,
        request: Request,
        sampler: Sampler,
        case: Case,
        found: Found,
        first: Reading,
        notes: Sequence[Note] = (),
    ) -> None:
        super().__init__(first, notes)
        self._run = run
        self._request = request
        self._sampler = sampler
        self._case = case
        self._found = found
        self.lockstep = request.subject.lockstep
        self._why_alone = why_alone(request, case.settings, run.context.device)
        self._note_probe(first)
        run.progress.begin(request.id)

    def in_step(self, judge: Callable[[], Judgement]) -> Judgement:
        """Of ranks in step, the first judges. The others make the calls that it needs, and are told its findings."""
        if self.lockstep.leads:
            judgement = judge()
            self.lockstep.lead("done")
            self.lockstep.lead(judgement.findings)
            return judgement
        while (order := self.lockstep.lead("")) != "done":
            if order == "pass":
                self._take_pass()
            else:
                self._take_turns(lambda taken, elapsed: False)
        return Judgement(from_json(tuple[Finding, ...], self.lockstep.lead(None)))

    def repeat(self, enough: Enough) -> None:
        if self._case.settings.confirm != "off":
            self.take_passes(enough)

    def take_passes(self, enough: Enough) -> None:
        with contextlib.suppress(NoRace):
            while not enough(self.passes):
                with self._run.spending():
                    self.lockstep.lead("pass")
                    self._take_pass()

    def _take_pass(self) -> None:
        self._run.context.device.wake()
        taken = self._sampler.take_pass()
        self.passes.append(taken.reading)
        self.notes += taken.notes
        self._note_probe(taken.reading)

    def _note_probe(self, reading: Reading) -> None:
        self._run.quickest_probe_s = min(self._run.quickest_probe_s, reading.probes_s.get("python", math.inf))

    def is_calm(self, reading: Reading) -> bool:
        """A whole run may be slow, so before a change is blamed, the baseline's probe has to be met too."""
        entry, calm_s = self._case.entry, self._run.quickest_probe_s
        if entry and self._case.has_changed and not self._run.context.update:
            calm_s = min(calm_s, entry.baseline.probes_s.get("python", math.inf))
        return reading.probes_s.get("python", 0.0) <= CALM * calm_s and (reading.jitter or 0.0) <= SCATTERED

    def versus(self, is_over: rounds.IsOver) -> list[rounds.Round]:
        self.lockstep.lead("versus")
        return self._take_turns(is_over)

    def _take_turns(self, is_over: rounds.IsOver) -> list[rounds.Round]:
        assert self._request.versus is not None
        with sampling(self._request.versus, self._run.context.device, self._sampler.plan) as theirs:
            taken = turns.take_rounds(theirs.turn_samples, self._sampler.turn_samples, is_over, lockstep=self.lockstep)
            found = theirs.timer.notes(rounds.old_s(taken))
        self.notes += (replace(each, text=f"{each.text}; that is the versus function") for each in found)
        return taken

    def remeasure(self, process: int, enough: Enough) -> list[Reading]:
        """On a GPU it is traced too, which says how large a process's bias can be."""
        if self._why_alone or (process and self._load.is_large):
            return []
        try:
            with self._in_helpers(1), self._run.remeasurer.opened(self._entrant(), process) as fresh:
                passes = fresh.passes(enough)
                if self._load.is_large:  # A trace would slow this process in races. It may launch any number.
                    self.launches = self.launches or ()
                elif self.launches is None and self._run.context.device.asynchronous:
                    self._keep_trace(fresh.trace())
                return passes
        except NoRace as cause:
            self.notes.append(note("no-remeasure", f"not remeasured: {cause}"))
            return []

    def trace(self) -> None:
        """Find out what it launches."""
        if self._load.is_large:
            return
        try:
            if why := self._run.context.device.why_exclusive():
                raise NoRace(why)
            with self._in_helpers(1), self._run.remeasurer.opened(self._entrant().untimed(), 0) as fresh:
                self._keep_trace(fresh.trace())
        except NoRace as cause:
            self._keep_trace(Traces(failure=str(cause)))

    def _keep_trace(self, traces: Traces) -> None:
        self.launches = traces.new
        if traces.failure:
            self.notes.append(note("no-trace", f"no trace: {traces.failure}"))

    def trial(self, heading: Heading) -> Trial:
        if self._why_alone:
            raise NoRace(self._why_alone)
        with self._run.spending():
            commit = self._run.opponent(heading.commit or self._case.against, self._case.entry, self._found.sources)
        with self._in_helpers(2):
            return self._run.racer.trial(self._entrant(), commit, heading)

    def traces(self, commit: str) -> Traces:
        if self._load.is_large:
            return Traces(failure=_TOO_LARGE)
        try:
            with self._in_helpers(2):
                traces = self._run.racer.traces(self._entrant(), commit)
        except NoRace as cause:
            return Traces(failure=str(cause))
        self.launches = self.launches or traces.new or None
        return traces

    def outputs(self, commit: str | None) -> Outputs | None:
        if self._why_alone:
            return None
        opponent = functools.partial(self._run.opponent, commit, self._case.entry, self._found.sources)
        return compare_outputs(self._run, self._request, self._entrant(), opponent, self._load)

    def main(self) -> Main | None:
        return self._run.main(self._case.entry, self._found.sources)

    @functools.cached_property
    def _load(self) -> Load:
        return self._run.room.load(self._request, self._case.peak_bytes)

    def _in_helpers(self, processes: int) -> contextlib.AbstractContextManager[None]:
        return self._run.in_helpers(self._request.id, self._load, processes)

    def _entrant(self) -> Entrant:
        case = self._case
        # Both sides are timed the parent's way, whatever the old commit's markers say.
        timing = case.settings.timing(method=case.workload.method, l2=case.workload.l2)
        entered = entrant(self._run, self._request, case.entry, case.workload, case.settings, self._found, timing)
        return entered._replace(call_s=max(self.passes[0].median_s, case.host_s or 0.0), is_large=self._load.is_large)


def compare_outputs(
    run: Confirming, request: Request, entered: Entrant, opponent: Callable[[], str], load: Load
) -> Outputs | None:
    """A test with a comparison of its own has said that ours does not suit it. With no git there is no old code."""
    if request.rules.check or run.context.repo is None:
        return None
    if load.is_large:
        return Outputs(unchecked="its fixtures are too large to copy")
    try:
        with run.in_helpers(request.id, load, 2):
            return run.racer.outputs(entered, opponent(), request.rules, names.of_arguments(request.subject))
    except NoRace as cause:
        return Outputs(unchecked=str(cause))


def commit_to_race(context: Context, request: Request, entry: AnyEntry | None, settings: Settings) -> str | None:
    """The one that was named, or for lack of a baseline, a branch's merge base. A limit in the test needs none."""
    has_a_limit = (settings.budget or request.min_speedup) and not context.count
    if context.against or entry or context.update or has_a_limit or why_alone(request, settings, context.device):
        return context.against
    with real_files.in_reach():
        return context.branch.base(None)


def why_alone(request: Request, settings: Settings, device: Device) -> str:
    """Why its test may not be run in another process, if that is so."""
    if request.subject.lockstep.needs_others:
        return "ranks of a job are never raced"
    return f"confirm is {settings.confirm}" if settings.confirm in ("rerun", "off") else device.why_exclusive()


def entrant(
    run: Confirming,
    request: Request,
    entry: AnyEntry | None,
    workload: Workload,
    settings: Settings,
    found: Found,
    timing: Timing,
) -> Entrant:
    old_ids = entry.was if entry else run.context.branch.old_ids(request.id)
    return Entrant(
        request=Open([request.id, *old_ids], timing, run.seeds.of(request.item)),
        conditions=conditions.read(request, run.compiles),
        workload=replace(workload, world_size=None, backend=None),  # A helper does not watch a group of one.
        call_s=0.0,
        timeout_s=settings.race_timeout,
        read=found.read,
    )
