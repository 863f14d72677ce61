"""What the gate is asked, and whom it can ask for more."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..errors import NoRace
from ..records import Allowance, CountEntry, Entry, Launch, Note, Reading, Workload
from ..settings import Settings
from ..work import Work
from .rounds import IsOver, Round

Enough = Callable[[Sequence[Reading]], bool]
"""Told of one process's passes so far, says whether they will do."""


@dataclass(frozen=True, kw_only=True)
class Case:
    """One measurement, and what it is to be held against."""

    entry: Entry | None
    workload: Workload
    settings: Settings
    against: str | None = None
    """A commit to race, in place of an entry: one that was named, or a branch's merge base."""
    is_named: bool = False
    """Whoever names a commit asks by how much it differs, and not only whether it is slower."""
    min_speedup: float | None = None
    """Set when it is held against another function."""
    devices: tuple[str, str] | None = None
    """The entry's device and the measurement's, where they differ."""
    exact_calls: bool = False
    """The test chose its number of calls, so more are made only to confirm a failure."""
    peak_bytes: int | None = None
    host_s: float | None = None
    graph_breaks: tuple[str, ...] = ()
    same_files: bool = False
    """No project file that it read, then or now, has changed."""
    same_tree: bool = False
    """No project file at all has changed."""
    versions: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    """Words for each thing outside the project's files that has changed, by its name."""
    allowances: tuple[Allowance, ...] = ()

    @property
    def limit(self) -> float:
        return 1 + self.settings.tolerance

    @property
    def has_changed(self) -> bool:
        return bool(self.environment) or not self.same_tree


@dataclass(frozen=True, kw_only=True)
class CountCase:
    """One call's work, and what it is to be held against."""

    entry: CountEntry | None
    work: Work
    workload: Workload
    settings: Settings
    against: str | None = None
    is_named: bool = False
    devices: tuple[str, str] | None = None
    same_tree: bool = False
    versions: Mapping[str, str] = field(default_factory=dict)
    allowances: tuple[Allowance, ...] = ()


class Main(NamedTuple):
    """The commit of main that a branch builds on."""

    commit: str
    same_files: bool = False
    """The branch has changed nothing that the test reads."""
    same_tree: bool = False
    moved: bool = False
    """Main has changed what the test reads, since its time was last known."""
    since: str = ""
    """Words for the commits that did."""


class Heading(NamedTuple):
    """What a trial is to time."""

    pair: int
    is_over: IsOver
    together: int = 0
    """How many pairs are likely to be needed, so that they can start at the same time."""
    launch: bool = False
    """The host's time to launch, in place of the benchmark's own."""
    commit: str | None = None
    """The old side. By default the baseline's commit, or that of ``against``."""


class Trial(NamedTuple):
    """One run of the test in one pair of processes."""

    pair: int
    rounds: list[Round]
    commit: str
    old_peak_bytes: int | None = None
    old_graph_breaks: tuple[str, ...] = ()
    old_versions: Mapping[str, str] | None = None
    """Given when the old side has an environment of its own."""
    shared_file: str = ""
    """A file that git ignores, and that both sides read."""
    borrowed: str = ""
    """Words for a file that the current code has made, and the old side has read."""
    old_environment: Mapping[str, str] | None = None
    """The old side's flags and variables."""
    is_only_pair: bool = False
    """There can be no other, since the test's fixtures are large."""


class Traces(NamedTuple):
    """What the two sides of a race launch."""

    old: tuple[Launch, ...] = ()
    new: tuple[Launch, ...] = ()
    failure: str = ""
    old_functions: tuple[Launch, ...] = ()
    new_functions: tuple[Launch, ...] = ()


class Outputs(NamedTuple):
    """What a call does, beside what it did in an old commit. With no words, it does the same."""

    wrong: str = ""
    unchecked: str = ""


class Lab:
    """What has been measured, and the means to measure more. This base class has none, as for a run that is over."""

    def __init__(self, first: Reading, notes: Sequence[Note] = (), launches: tuple[Launch, ...] | None = None) -> None:
        self.passes = [first]
        """Those of the test's own process."""
        self.notes = list(notes)
        self.launches = launches
        """What the current code launches. None if no trace was tried, and empty if it failed."""

    def repeat(self, enough: Enough) -> None:
        """Add to ``passes`` until they are enough."""

    def is_calm(self, reading: Reading) -> bool:
        """Whether the machine was at its usual speed."""
        return True

    def remeasure(self, process: int, enough: Enough) -> list[Reading]:
        """Passes in the fresh process of that number. There are none if it cannot be had."""
        return []

    def trial(self, heading: Heading) -> Trial:
        raise NoRace("the run is over")

    def traces(self, commit: str) -> Traces:
        return Traces(failure="the run is over")

    def outputs(self, commit: str | None) -> Outputs | None:
        """Against that commit, or the baseline's. None if old code is not to be run."""
        return None

    def versus(self, is_over: IsOver) -> list[Round]:
        """Turns of the ``versus`` function, as the old side, and of the benchmark."""
        raise NotImplementedError

    def main(self) -> Main | None:
        """None unless this is a branch."""
        return None


class CountLab:
    """The means to count other commits. This base class has none."""

    def recount(self, commit: str | None = None) -> tuple[Work, Work]:
        """That commit's work, by default the baseline's, and the work tree's. Both are from fresh processes."""
        raise NoRace("the run is over")

    def outputs(self, commit: str | None) -> Outputs | None:
        """As ``Lab.outputs``."""
        return None

    def main(self) -> Main | None:
        """None unless this is a branch."""
        return None
