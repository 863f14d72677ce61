"""The plain records that pass between timers, the gate, files and renderers. Units are in the field names."""

import functools
import hashlib
import re
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, ClassVar, Generic, Literal, TypeVar

from .work import Culprit, Work

Verdict = Literal["unchanged", "faster", "slower", "inconclusive", "new", "incomparable"]
Kind = Literal["time", "work", "memory", "launch", "budget", "speedup"]
JUDGED = ("slower", "faster", "unchanged")
EXCUSED = ("allowed", "inherited")
"""Reasons that keep a verdict from failing its test."""
OTHER_LAUNCHES = "(others)"
"""The name under which the shortest of very many launches are stored as one."""
LAUNCHES_IN_PROBE = 20
"""The tiny kernels behind the ``launches`` probe, which follows a process's gap between launches."""
T = TypeVar("T")

# What a file may hold, as JSON Schema keywords. The ceilings keep arithmetic on a damaged file from overflowing.
Seconds = Annotated[float, ("exclusiveMinimum", 0), ("maximum", 1e6)]
Ratio = Annotated[float, ("exclusiveMinimum", 0), ("maximum", 1e30)]
Amount = Annotated[float, ("minimum", 0), ("maximum", 1e30)]
Figure = Annotated[float, ("minimum", 0)]
"""A limit or a rate that comes from a user's own number, which may be of any size."""
Count = Annotated[int, ("minimum", 0)]
UnixTime = Annotated[int, ("minimum", 0), ("maximum", 10**11)]
Commit = Annotated[str, ("pattern", r"^[0-9a-f]{4,64}$(?!\n)")]
DeviceKey = Annotated[str, ("pattern", r"^\w[\w.+=@-]{0,99}$(?!\n)")]
L2 = Annotated[str, ("enum", ("cold", "clean", "warm"))]
Param = Annotated[Any, ("type", ("string", "number", "boolean", "null"))]
Interval = Annotated[tuple[Amount, ...], ("minItems", 2), ("maxItems", 2)]


@dataclass(frozen=True)
class Calls:
    """How often the user's function was called. The three add up to the real count."""

    warmup: Count = 0
    timed: Count = 0
    other: Count = 0


@dataclass(frozen=True)
class Note:
    """Something to know about a measurement. One that ``spoils`` it keeps it from being judged or recorded."""

    code: str
    text: str
    spoils: bool = False


@dataclass(frozen=True, kw_only=True)
class Workload:
    """What must be equal for two times to be comparable."""

    method: str
    l2: L2 | None = None
    threads: Count | None = None
    params: Mapping[str, Param] = field(default_factory=dict)
    """One that ends in `` #`` and a digest may hold a secret, and is compared by the digest."""
    inputs: tuple[str, ...] = ()
    imported: bool | None = None
    """It came from pytest-benchmark, which records no threads or inputs, and other text for parameters."""
    world_size: Count | None = None
    backend: str | None = None
    """These two are given for a function that communicates."""


@dataclass(frozen=True, kw_only=True)
class Reading:
    """One pass of samples, reduced to what the gate needs."""

    median_s: Seconds
    low_s: Seconds | None = None
    """The 10th percentile."""
    mean_s: Seconds | None = None
    """The mean of its quickest third, which shows a slowdown that hits only some of the calls."""
    jitter: Amount | None = None
    """Interquartile range over the median, scaled to a standard deviation. None with too few samples."""
    cpu_share: Amount | None = None
    """How much of the time a CPU benchmark spent computing rather than sleeping."""
    probes_s: Mapping[str, Seconds] = field(default_factory=dict)
    """How long fixed jobs took, which shows the machine's own speed."""


@dataclass(frozen=True)
class Ignored:
    """A file that git ignores, such as a built library or a downloaded model, or a folder of them."""

    name: str
    hash: str
    use: Literal["own", "made"] | None = None
    """The test itself read it, or the run wrote it before any read. Otherwise another test read it."""


@dataclass(frozen=True)
class Sources:
    """The project files that a test had read, relative to the git root, and a hash of their contents."""

    hash: str
    files: tuple[str, ...] = ()
    """``pkg/`` is its ``.py`` files, ``dir/*`` its files, ``<native>`` all C and CUDA, ``<binary>`` models."""
    watched: bool | None = None
    """Without this, ``files`` has only the code that was imported, and ``ignored`` and ``options`` are not known."""
    tree: str | None = None
    """A hash of every file of the project, but for baselines, allowances and prose."""
    ignored: str | None = None
    """A hash of the files that it read and git ignores."""
    ignored_files: tuple[Ignored, ...] = ()
    options: str | None = None
    """A hash of the project's own options that were given."""

    def changed_ignored(self, then: "Sources") -> list[str]:
        """The ignored files that differ from an earlier run's, whichever tests ran first or had to make them."""
        if self.ignored == then.ignored or not then.watched:
            return []
        old = {each.name: each for each in then.ignored_files}
        new = {each.name: each for each in self.ignored_files}
        if then.ignored and not old:
            return list(new) or ["a file that git ignores"]
        changed = [
            name for name in old.keys() & new.keys() if new[name].use != "made" and new[name].hash != old[name].hash
        ]
        # A run without git cannot tell that a file is ignored, and lists it with the others.
        return sorted({*changed, *_read_alone(old, new), *_read_alone(new, old)}.difference(then.files))


def _read_alone(ours: Mapping[str, Ignored], theirs: Mapping[str, Ignored]) -> list[str]:
    """What the test read in one run only. That says nothing if this run had to make a cache which the other found."""
    if any(each.use == "made" and name in theirs and theirs[name].use != "made" for name, each in ours.items()):
        return []
    return [name for name, each in ours.items() if each.use == "own" and name not in theirs]


@dataclass(frozen=True)
class Launch:
    """One kernel, copy or fill of a call, with its total time in that call. On the CPU, one operator."""

    name: str
    count: Annotated[int, ("minimum", 1), ("maximum", 10**9)]
    time_s: Amount
    grid: str | None = None
    block: str | None = None
    registers: int | None = None
    shared_bytes: int | None = None
    occupancy: int | None = None
    """In percent."""


@dataclass(frozen=True, kw_only=True)
class Baseline(Reading):
    """The reference that a benchmark is judged against."""

    peak_bytes: Count | None = None
    host_s: Amount | None = None
    """The host's time to launch."""
    commit: Commit | None = None
    sources: Sources | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    reason: str | None = None
    """Why it was accepted."""
    launches: tuple[Launch, ...] = ()
    """What one call launched, longest first. Past twelve, the rest are one, named ``(others)``."""
    distributions: Mapping[str, str] = field(default_factory=dict)
    """The versions that it had loaded. A file has each set once, and a digest here."""
    environment: Mapping[str, str] = field(default_factory=dict)
    """torch's global flags, and the variables that can change a kernel's speed. Empty if they were not recorded."""
    compile_s: Amount | None = None
    graph_breaks: tuple[str, ...] = ()
    """Known only if ``compile_s`` is."""
    retired: Mapping[str, Any] = field(default_factory=dict)
    """What an older format stored and this one has no field for. It is kept, and means nothing to the gate."""

    @property
    def all_versions(self) -> dict[str, str]:
        return {**self.distributions, **self.versions}


@dataclass(frozen=True, kw_only=True)
class CountBaseline:
    """The work that a benchmark is held to."""

    commit: Commit | None = None
    sources: Sources | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    """Those of torch and Python, which decide how a call counts."""
    reason: str | None = None
    work: Work
    median_s: ClassVar[None] = None


@dataclass(frozen=True)
class Recorded:
    """The newest commit that ``record`` has added to an entry, so that no run counts twice or overtakes a newer one."""

    commit: Commit | None = None
    time: UnixTime = 0
    runs: tuple[str, ...] = ()
    undecided: bool | None = None
    """That run could not tell whether it was slower."""


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What an allowance lets one benchmark do. Bounds are fractions."""

    up_to: Figure | None = None
    """Of time, and of weighted work."""
    memory: Figure | None = None
    waits: Count | None = None
    graphs: Count | None = None
    spills: Count | None = None
    """These three are the most that a call may have in all."""
    eager: bool | None = None
    admit: str | None = None
    """``new``, ``changed`` or ``gone``."""
    was: str | None = None
    with_main: bool | None = None
    """``up_to`` counts from the baseline even where main is slower than that."""

    @property
    def has_bound(self) -> bool:
        return bool(self.up_to or self.memory or self.waits or self.graphs or self.spills or self.eager)


@dataclass(frozen=True, kw_only=True)
class Allowance(Terms):
    file: str
    reason: str
    arrived: Commit | None = None
    """The commit of main that brought it."""
    of_main: bool = False
    """In a run of a branch: it is not the branch's own."""
    spent: bool = False
    """It was for other benchmarks, which have used it up."""


@dataclass(frozen=True, kw_only=True)
class Unapproved:
    """How main has departed from a baseline, with nobody's approval."""

    since: Commit | None = None
    time: UnixTime | None = None
    """That of ``since``."""
    commit: Commit | None = None
    """The last one in which it was seen."""
    ratio: Ratio | None = None
    peak_bytes: Count | None = None
    workload: Workload | None = None
    work: Work | None = None


@dataclass(frozen=True)
class Absence:
    """Main skips a recorded benchmark or no longer has it, with nobody's approval."""

    since: Commit
    in_code: bool
    """That commit did it, and not a runner that has lost something."""


@dataclass(frozen=True, kw_only=True)
class _Entry:
    kernel: str
    workload: Workload
    was: tuple[str, ...] = ()
    """Its earlier ids, newest first."""
    recorded: Recorded | None = None
    unapproved: Unapproved | None = None
    absence: Absence | None = None
    used: tuple[str, ...] = ()
    """The allowance files that have had their effect on it."""

    @property
    def last_passed(self) -> str | None:
        """The newest commit that was recorded, if nothing was wrong with it."""
        has_passed = self.recorded and not (self.recorded.undecided or self.unapproved)
        return self.recorded.commit if self.recorded and has_passed else None


@dataclass(frozen=True, kw_only=True)
class Entry(_Entry):
    """One benchmark's time on one device."""

    baseline: Baseline = field(metadata={"key": "anchor"})
    """Users' programs read it from files under that key."""
    runs_s: Annotated[tuple[Seconds, ...], ("minItems", 1)]
    """Medians of the last few recorded runs, oldest first. They show noise, and never move the baseline."""
    retired: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class CountEntry(_Entry):
    """One benchmark's work on one type of device."""

    baseline: CountBaseline


AnyBaseline = Baseline | CountBaseline
AnyEntry = Entry | CountEntry


@dataclass(frozen=True)
class Contest:
    """A result's place in a ``compare``."""

    implementation: str
    implementations: tuple[str, ...]
    """All of them as given, absent ones too."""
    reference: str
    backward: bool = False
    name: str | None = None


@dataclass(frozen=True)
class RankTime:
    """One rank's part in a measurement that several took."""

    rank: int
    median_s: float


@dataclass(frozen=True, kw_only=True)
class Finding:
    """The verdict on one aspect of a benchmark. No finding changes another."""

    kind: Kind
    verdict: Verdict
    reason: str
    """The witness that settled it, or why it was not judged."""
    detail: str = ""
    old: Amount | None = None
    new: Amount | None = None
    """These two are in seconds, for memory in bytes, and for work its weight or a count."""
    counted: Literal["stored", "again", "cleared"] | None = None
    """Set if it rests on counts: the baseline's, those of the old commit counted again, or those cleared by a time."""
    interval: Interval | None = None
    """Of new over old, from a race."""
    limit: Figure | None = None
    """The most that new over old may be."""
    waiver: Literal["allowed", "inherited"] | None = None
    """Why its verdict does not fail the test."""
    main_ratio: Ratio | None = None
    """The part of new over old that main had before this branch."""

    @property
    def ratio(self) -> float | None:
        return self.new / self.old if self.old and self.new else None

    def adding(self, *details: str) -> "Finding":
        return replace(self, detail="; ".join(filter(None, (self.detail, *details))))


@dataclass(frozen=True, kw_only=True)
class Result:
    """One measurement and its verdict: an element of ``results`` in the run file."""

    id: str
    """The node id, and ``::name`` for a named measurement."""
    kernel: str
    method: str
    verdict: Verdict
    """That of the worst finding."""
    reason: str
    """Its code, or its waiver."""
    detail: str = ""
    cause: str = ""
    """Which kernels or operators are new or have grown."""
    lines: tuple[Culprit, ...] = ()
    """The project's lines that have added work, largest first."""
    findings: tuple[Finding, ...] = ()
    """The first is about its time, or if it has none its work."""
    changed: tuple[str, ...] | None = None
    """What differs from the baseline, in the project and around it. None if that is not known."""
    ratio: Amount | None = None
    """New over old: of time, or if it has none of weighted work."""
    interval: Interval | None = None
    old_s: Seconds | None = None
    new_s: Seconds | None = None
    """With ``old_s``, the times that the verdict rests on."""
    baseline_s: Seconds | None = None
    """The time of the baseline that it was judged against."""
    baseline_bytes: Count | None = None
    baseline_work: Amount | None = None
    """The weight of the counts that it was judged against."""
    good_commit: Commit | None = None
    """Of a slower one: the last commit that is known to have passed."""
    main_ratio: Ratio | None = None
    """The part of ``ratio`` that main had before this branch."""
    allowances: tuple[Allowance, ...] = ()
    """Every one that names it, used or not."""
    renamed_from: str | None = None
    """A guess."""
    tolerance: Figure | None = None
    work_tolerance: Figure | None = None
    memory_tolerance: Figure | None = None
    launch_tolerance: Figure | None = None
    budget_s: Figure | None = None
    min_speedup: Figure | None = None
    median_s: Seconds | None
    """None if it was only counted."""
    jitter: Amount | None = None
    calls: Calls
    host_s: Amount | None = None
    """The host's time to launch."""
    peak_bytes: Count | None = None
    tflops: Figure | None = None
    gbps: Figure | None = None
    bus_gbps: Figure | None = None
    ranks: tuple[RankTime, ...] = ()
    peak_share: Amount | None = None
    """The larger share of the card's two peaks."""
    bound: str | None = None
    """``memory`` or ``arithmetic``: the peak of which that is a share."""
    compile_s: Amount | None = None
    graph_breaks: tuple[str, ...] = ()
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    """The user's numbers. One that is not finite is null."""
    speedup: Ratio | None = None
    contest: Contest | None = None
    l2: L2 | None = None
    threads: Count | None = None
    params: Mapping[str, Param] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    imported: bool | None = None
    world_size: Count | None = None
    backend: str | None = None
    cpu_share: Amount | None = None
    probes_s: Mapping[str, Seconds] = field(default_factory=dict)
    sources: Sources | None = None
    distributions: Mapping[str, str] = field(default_factory=dict)
    """The versions of those that were loaded, but for the run's ``versions``."""
    environment: Mapping[str, str] = field(default_factory=dict)
    best: Reading | None = None
    """The best of each figure, where the test's own process took several passes. A baseline is made from it."""
    launches: tuple[Launch, ...] = ()
    """Empty unless it was traced."""
    work: Work | None = None
    attempt: Count = 1
    """Above 1 if the test was repeated."""
    group: str | None = None
    extra_info: Mapping[str, Any] | None = None
    """These two are those of the ``benchmark`` fixture."""
    notes: tuple[Note, ...] = ()
    retired: Mapping[str, Any] = field(default_factory=dict)
    samples_s: tuple[Seconds, ...]
    """The first pass, in order. Confirming changes neither these nor ``median_s``."""

    @property
    def workload(self) -> Workload:
        return Workload(**{spec.name: getattr(self, spec.name) for spec in fields(Workload)})

    @property
    def time_s(self) -> float:
        """``median_s``, of a result that is known to have been timed."""
        assert self.median_s is not None
        return self.median_s

    @property
    def unreliable(self) -> bool:
        return any(note.spoils for note in self.notes)


@dataclass(frozen=True)
class Unmeasured:
    """A benchmark that gave no result."""

    id: str
    why: str
    baseline_s: Seconds | None = None
    """Given if its time has been recorded."""
    counted: bool | None = None
    """Its counts have been recorded, and this run is of counts."""
    excuse: str | None = None
    """One of ``EXCUSED``."""
    lacks: tuple[str, ...] = ()
    """Distributions that its baseline had, and that are no longer installed."""

    @property
    def is_recorded(self) -> bool:
        return bool(self.baseline_s or self.counted)


@dataclass(frozen=True)
class DeviceInfo:
    key: DeviceKey
    name: str = ""
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Run:
    run_id: str
    """A uuid, after any ``run_prefix``."""
    started: str | None = None
    commit: Commit | None
    committed: str | None = None
    subject: str | None = None
    dirty: bool = False
    """Tracked files differed from the commit."""
    complete: bool = False
    """It collected the whole suite, and reached every benchmark."""
    incomplete_because: str | None = None
    device: DeviceInfo
    versions: Mapping[str, str] = field(default_factory=dict)
    on_main: bool | None = None
    """Null if that is not known."""
    unmeasured: tuple[Unmeasured, ...] = ()
    """Selected benchmarks that gave no result."""
    gone: tuple[Unmeasured, ...] = ()
    """Recorded benchmarks that a complete run no longer has."""
    skipped: tuple[str, ...] = ()
    """Folders, files and classes that skipped themselves, so that their benchmarks are not known."""
    results: tuple[Result, ...]

    @property
    def ids(self) -> list[str]:
        return [*(each.id for each in self.results), *(each.id for each in (*self.unmeasured, *self.gone))]

    @functools.cached_property
    def digest(self) -> str:
        """Tells runs apart, and shards that share a run id."""
        times = sorted((result.id, float(result.median_s or 0)) for result in self.results)
        measured = [self.run_id, self.commit, times]
        return hashlib.sha256(ascii(measured).encode()).hexdigest()[:8]


def is_under(key: str, node: str) -> bool:
    """Whether a benchmark's id lies in that folder, file or class."""
    return key.startswith((f"{node}::", f"{node}/"))


def new_run_id(prefix: str | None) -> str:
    return "-".join(filter(None, (prefix, str(uuid.uuid4()))))


def run_prefix(run_id: str) -> str:
    return re.sub(r"-?[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}$", "", run_id)


@dataclass(frozen=True)
class Measurement(Generic[T]):
    """What ``gpuperf.measure`` returns. Unless it was timed, ``measured`` is false and the timing fields are empty."""

    result: T
    measured: bool = False
    method: str | None = None
    l2: str | None = None
    median_s: float | None = None
    samples_s: tuple[float, ...] = ()
    calls: Calls | None = None
    host_s: float | None = None
    peak_bytes: int | None = None
    tflops: float | None = None
    gbps: float | None = None
    speedup: float | None = None
    compile_s: float | None = None
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    backward: "Measurement[Any] | None" = None
    bus_gbps: float | None = None
    ranks: tuple[RankTime, ...] = ()
