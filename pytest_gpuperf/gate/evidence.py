"""What the gate is asked, what it is shown, and what more it can ask for."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..records import Entry, Note, Reading, Workload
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


class Heat(NamedTuple):
    """One run of the test in one pair of processes."""

    pair: int
    rounds: list[Round]
    commit: str
    old_peak_bytes: int | None = None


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
    versus: tuple[Round, ...] = ()
    heats: tuple[Heat, ...] = ()
    no_race: NoRace | None = None
    cause: str | None = None


@dataclass(frozen=True)
class WantPass:
    pause_s: float = 0.0


@dataclass(frozen=True)
class WantVersus:
    min_speedup: float


@dataclass(frozen=True)
class WantHeat:
    pair: int


@dataclass(frozen=True)
class WantCause:
    slowdown_s: float


Want = WantPass | WantVersus | WantHeat | WantCause
Step = Judgement | Want
