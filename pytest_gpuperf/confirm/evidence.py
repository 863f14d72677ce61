"""The steps of the gate, in order: stored numbers, then a race, then reruns if there can be no race."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from .. import units
from ..gate import noise, screen, stored
from ..gate.judgement import Judgement
from ..records import Entry, Note, Result
from ..settings import Settings
from ..store.anchors import Finder
from ..store.git import GitError, Repo
from .errors import MissingTest, NoRace, OtherWorkload, RaceBroke
from .pool import Launch
from .race import Entrant, Outcome, Racer
from .rerun import Rerun

OUTSIDE_MARGIN = 0.1
"""Added to a noisy benchmark's limit before stored numbers may overrule a race that acquitted it."""


class Evidence:
    def __init__(
        self,
        repo: Repo | None,
        baseline_file: Path,
        versions: Mapping[str, str],
        launch: Launch,
        waiting: Callable[[], None],
    ) -> None:
        self._repo, self._versions = repo, versions
        self._parts = (Finder(repo, baseline_file), Racer(repo, launch, waiting)) if repo else None

    def close(self) -> None:
        if self._parts:
            self._parts[1].pool.close()

    def against_entry(self, entry: Entry, entrant: Entrant, rerun: Rerun, settings: Settings) -> Judgement:
        __tracebackhide__ = True
        first = stored.judge(entry, rerun.readings, settings.tolerance)
        if settings.confirm == "off" or (first.reason == "steady" and settings.confirm != "race"):
            return first
        if settings.confirm == "rerun":
            return rerun.against_entry(entry, settings.tolerance)
        try:
            racer, commit = self._opponent(entry)
            outcome = racer.race(entrant, commit)
        except NoRace as error:
            return _without_race(entry, rerun, settings.tolerance, error)
        if outcome.judgement.verdict == "slower":
            return replace(outcome.judgement, cause=racer.why_slower(entrant, commit, outcome.judgement))
        return (
            first.verdict == "slower" and _outside_git(entry, rerun, settings.tolerance, outcome, commit)
        ) or _with_shared_slowdown(entry, settings.tolerance, outcome)

    def against_commit(self, commit: str, result: Result, entrant: Entrant, settings: Settings) -> Judgement:
        assert self._parts is not None
        racer = self._parts[1]
        if settings.confirm in ("rerun", "off"):
            return Judgement("no-race", f"not raced, because confirm is {settings.confirm}")
        try:
            outcome = racer.race(entrant, commit)
        except MissingTest as error:
            return Judgement("not-in-ref", f"not gated; {error}")
        except OtherWorkload as error:
            return Judgement("workload-changed", f"not gated; {error}")
        except NoRace as error:
            return Judgement("no-race", str(error))
        judgement = outcome.judgement
        if judgement.verdict == "slower":
            judgement = replace(judgement, cause=racer.why_slower(entrant, commit, judgement))
        return stored.with_memory(judgement, outcome.old_peak_bytes, result.peak_bytes, settings.memory_tolerance)

    def _opponent(self, entry: Entry) -> tuple[Racer, str]:
        anchor = entry.anchor
        if self._repo is None or self._parts is None:
            raise NoRace("this is not a git repository; in one, suspects are raced against the baseline's commit")
        if anchor.sources is None:
            raise NoRace("the baseline does not say which code it measured; commit, then run --gpuperf-update")
        if name := screen.changed_library(anchor.versions, self._versions):
            raise NoRace(
                f"the baseline was recorded with {name} {anchor.versions[name]}, and both sides would run "
                f"{self._versions[name]}; --gpuperf-update makes this version the reference"
            )
        finder, racer = self._parts
        try:
            if commit := finder.commit(anchor):
                return racer, finder.shared(commit, anchor.sources, racer.pool.commits)
            if self._repo.shallow_ends:
                raise RaceBroke("this shallow clone lacks the baseline's commit; fetch it all (fetch-depth: 0)")
        except GitError as error:
            raise RaceBroke(f"git failed: {error}") from None
        raise NoRace(
            "no commit holds the code that the baseline measured; commit it, or run --gpuperf-update on a clean tree"
        )


def _without_race(entry: Entry, rerun: Rerun, tolerance: float, error: NoRace) -> Judgement:
    __tracebackhide__ = True
    judgement = rerun.against_entry(entry, tolerance)
    expected = noise.estimate(entry, rerun.readings)
    if isinstance(error, RaceBroke) and judgement.verdict == "unchanged" and not expected.steady:
        judgement = replace(judgement, reason="no-race", detail="too noisy to clear without a race")
    return judgement.adding("", Note("no-race", f"no race: {error}"))


def _with_shared_slowdown(entry: Entry, tolerance: float, outcome: Outcome) -> Judgement:
    """What slows both sides by no more than noise could explain fails nothing, and must still be seen."""
    ratio = outcome.fastest_old_s / entry.anchor.median_s
    if ratio <= 1 + tolerance + OUTSIDE_MARGIN:
        return outcome.judgement
    return outcome.judgement.adding(
        f"that commit is now {units.change(ratio)} on its baseline: a slow machine, or a cause outside git"
    )


def _outside_git(entry: Entry, rerun: Rerun, tolerance: float, outcome: Outcome, commit: str) -> Judgement | None:
    """A race cannot see what slows both sides, so stored numbers that say `slower` are heard out first."""
    __tracebackhide__ = True
    expected = noise.estimate(entry, rerun.readings)
    limit = tolerance + (OUTSIDE_MARGIN if expected.follows_machine else 0.0)
    judgement = rerun.against_entry(entry, limit)
    if judgement.verdict != "slower":
        return judgement if judgement.reason == "spoiled" else None
    if outcome.fastest_old_s / entry.anchor.median_s > 1 + limit + expected.allowance:
        detail = (
            f"the baseline's own commit {commit[:7]} now takes {units.seconds(outcome.fastest_old_s)} too, so the "
            "cause lies outside git: a variable, a data file or a dependency"
        )
        return replace(judgement, reason="outside-git", detail=detail)
    if outcome.judgement.verdict == "inconclusive":
        return judgement  # The old commit is as fast as ever, and stored numbers settle what the race could not.
    detail = "slow in this process but not in a fresh one; look at earlier tests and command-line options"
    return (
        replace(judgement, reason="only-here", detail=detail) if expected.follows_machine else judgement.adding(detail)
    )
