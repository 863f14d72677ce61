"""What the gate is asked, what it is shown, and what more it can ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..records import Allowance, Entry, Launch, Note, Reading, Sources, Workload
from ..settings import Settings
from .judgement import Judgement
from .paired import Round


@dataclass(frozen=True, kw_only=True)
class Case:
    """One measurement, and what it is to be held against."""

    entry: Entry | None
    workload: Workload
    settings: Settings
    versions: Mapping[str, str] = field(default_factory=dict)
    against: str | None = None
    """A commit to race, in place of an entry."""
    min_speedup: float | None = None
    """Set when it is held against another function."""
    devices: tuple[str, str] | None = None
    """The entry's device and the measurement's, where they differ."""
    exact_calls: bool = False
    """The test chose its number of calls, so more are made only to confirm a failure."""
    sources: Sources | None = None
    same_files: bool = False
    """No project file that it read, then or now, differs from the baseline's or from those of ``against``."""
    grants: tuple[Allowance, ...] = ()
    on_branch: bool = False
    """It is a change on top of main, and answers only for what it adds."""
    is_rank: bool = False
    """A helper process would wait in vain for the other ranks, so ``confirm`` has been lowered."""

    @property
    def why_not_raced(self) -> str:
        return "ranks of a job are never raced" if self.is_rank else f"confirm is {self.settings.confirm}"


class Main(NamedTuple):
    """The commit of main that a branch builds on."""

    commit: str
    same_files: bool
    """The branch has changed nothing that the test reads."""
    moved: bool
    """Main has, since its time was last known."""
    since: str = ""
    """Words for the commits that did."""
    left_baseline: bool = False
    """Its files are not the baseline's, whether or not it has been timed since."""


class Heat(NamedTuple):
    """One run of the test in one pair of processes."""

    pair: int
    rounds: list[Round]
    commit: str
    old_peak_bytes: int | None = None
    old_versions: Mapping[str, str] | None = None
    """Given when the old side has an environment of its own."""
    blind: str = ""
    """What the two sides share, or may, though it may have changed."""
    old_graph_breaks: tuple[str, ...] = ()


class Look(NamedTuple):
    """What one fresh process found. ``failure`` says why a part is missing."""

    reading: Reading | None = None
    launches: tuple[Launch, ...] = ()
    failure: str = ""


class Traces(NamedTuple):
    """What the two sides of a race launch."""

    old: tuple[Launch, ...] = ()
    new: tuple[Launch, ...] = ()
    failure: str = ""
    old_functions: tuple[Launch, ...] = ()
    new_functions: tuple[Launch, ...] = ()


class NoRace(Exception):
    """The message says why, and what would allow one."""


class RaceBroke(NoRace):
    """A race should have been possible, and something failed. That must never leave a suspect looking unchanged."""


class MissingTest(RaceBroke):
    pass


class OtherWorkload(NoRace):
    pass


@dataclass(frozen=True, kw_only=True)
class Evidence:
    passes: tuple[Reading, ...]
    notes: tuple[Note, ...] = ()
    peak_bytes: int | None = None
    host_s: float | None = None
    look: Look | None = None
    versus: tuple[Round, ...] = ()
    heats: tuple[Heat, ...] = ()
    no_race: NoRace | None = None
    traces: Traces | None = None
    launch_heats: tuple[Heat, ...] = ()
    graph_breaks: tuple[str, ...] = ()
    out_of_time: bool = False
    main: Main | None = None
    main_heats: tuple[Heat, ...] = ()
    main_launch_heats: tuple[Heat, ...] = ()
    no_main_race: NoRace | None = None

    @property
    def launches(self) -> tuple[Launch, ...] | None:
        """What the current code launches. None if no helper has tried to trace it, and empty if that failed."""
        if self.look is None and self.traces is None:
            return None
        return (self.look.launches if self.look else ()) or (self.traces.new if self.traces else ())


@dataclass(frozen=True)
class WantPass:
    pause_s: float = 0.0


@dataclass(frozen=True)
class WantVersus:
    min_speedup: float


@dataclass(frozen=True)
class WantLook:
    pass


@dataclass(frozen=True)
class WantHeat:
    pair: int
    launch: bool = False
    together: int = 0
    """How many pairs it is likely to want."""
    main: bool = False


@dataclass(frozen=True)
class WantMain:
    pass


@dataclass(frozen=True)
class WantTraces:
    pass


Want = WantPass | WantVersus | WantLook | WantHeat | WantMain | WantTraces
Step = Judgement | Want
