"""Recording one run: into the baselines, and into the history."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace

from .. import stats, units
from ..gate import count_entries, differences, offline, ratchet
from ..gate.entries import RUNS_KEPT, Change, Move, typical_s
from ..provenance.commits import Finder
from ..records import AnyEntry, CountEntry, DeviceInfo, Finding, Recorded, Result, Run
from ..store.baselines import Baselines
from ..store.codec import to_json
from . import absent, acceptance
from .layout import History
from .order import Position
from .summaries import Point, RunSummary


class Recording:
    def __init__(self, run: Run, position: Position, policy: str) -> None:
        self._run, self._position, self._policy = run, position, policy
        self._judged: dict[str, Result] = {}
        self._held: set[str] = set()
        """Those whose baselines have stayed, since nobody has approved the change."""
        self._versions: dict[str, str] = {}
        self.late = False
        """A newer commit has been recorded already."""

    def into_baselines(self, entries: Baselines) -> list[Change]:
        run, position = self._run, self._position
        self.late = position.is_late(entries)
        finder = Finder(position.repo, entries.path) if position.repo else None

        def policy(entry: AnyEntry | None, result: Result) -> Move:
            if why := self._passed_over(entry):
                return Move(
                    entry and self._begun_earlier(entry, result), "skipped", why, used=entry.used if entry else ()
                )
            entry, lost = self._found_again(entry, result, finder) if entry else (None, False)
            if entry and not differences.workload(entry.workload, result.workload):
                self._judged[result.id] = ratchet.against(entry, result, run)
                self._versions[result.id] = ", ".join(offline.changed_environment(entry, result, run).values())
            move = ratchet.step(entry, result, run, self._policy, lost=lost)
            earlier = entry.recorded.runs if entry and entry.recorded and entry.recorded.commit == run.commit else ()
            undecided = (result.id in self._judged and self._judged[result.id].verdict == "inconclusive") or None
            if move.action == "skipped":
                self._held.add(result.id)
            recorded = Recorded(run.commit, position.time, (*earlier, run.digest)[-RUNS_KEPT:], undecided)
            why = move.why if not entry else "; ".join(filter(None, (move.why, _elsewhere(entry, run, move))))
            return move._replace(entry=move.entry and _placed(move.entry, recorded), why=why)

        changes = entries.take(run, run.results, policy)
        return changes if self.late else changes + absent.take(entries, run, position.repo)

    def _begun_earlier(self, entry: AnyEntry, result: Result) -> AnyEntry | None:
        """A run that is recorded late may show that main was slow before it was known to be."""
        unapproved = entry.unapproved
        is_slower = result.verdict == "slower" and result.baseline_s == entry.baseline.median_s
        if not (unapproved and unapproved.ratio and is_slower):
            return None
        if not self._position.is_before(Recorded(unapproved.since, unapproved.time or 0)):
            return None
        return replace(entry, unapproved=replace(unapproved, since=self._run.commit, time=self._position.time))

    def _passed_over(self, entry: AnyEntry | None) -> str:
        recorded = entry.recorded if entry else None
        if recorded and self._run.digest in recorded.runs:
            return "recorded already"
        late = self._position.is_older_than(entry) if entry else self.late
        return "a newer commit is recorded" if late else ""

    def _found_again(self, entry: AnyEntry, result: Result, finder: Finder | None) -> tuple[AnyEntry, bool]:
        """Point the baseline at a commit that holds its code, and say whether it can no longer be raced."""
        if isinstance(entry, CountEntry):  # Its commit is looked for only when it is needed.
            return entry, False
        baseline = entry.baseline
        if baseline.sources is None or differences.changed_library(baseline.versions, self._run.versions):
            return entry, result.sources is not None
        if finder is None:
            return entry, False
        if finder.is_lost(baseline) or finder.lacks_reads(baseline, self._run.commit):
            return entry, result.sources is not None and not self._run.dirty
        return replace(
            entry, baseline=replace(baseline, commit=finder.commit(baseline, fetch=False) or baseline.commit)
        ), False

    def take_accepted(self, history: History, entries: Baselines, base: str | None) -> None:
        """``entries`` stood at ``base``. A late run's commit brings nothing that is new to them."""
        if (repo := self._position.repo) and not (self._position.precedes(base) or self._position.is_late(entries)):
            acceptance.take_in(history, self._run.device.key, entries, repo, str(self._run.commit), base)

    def into_history(self, history: History, entries: Baselines) -> Baselines:
        """``entries`` are the baselines after ``into_baselines``. Returns them as they stand at the run's commit."""
        run, key = self._run, self._run.device.key
        if not self.late:
            history.put_baselines(key, entries, run.commit)
        elif run.commit and (ancestors := self._position.ancestors()):
            # Its commit must not be given a newer commit's baselines, so it builds on what stood before it.
            if entries.changed:
                history.put_baselines(key, entries)
            earlier = history.nearest(key, ancestors)
            entries = history.snapshot(key, earlier) if earlier else Baselines.of(None, "")
            self.take_accepted(history, entries, earlier)
            self.into_baselines(entries)
            self.late = True
            history.put_snapshot(key, run.commit, entries)
        elif entries.changed:
            history.put_baselines(key, entries)
        return entries

    def summary(self, entries: Baselines, whole: Run, counts: Sequence["Recording"]) -> RunSummary:
        """``whole`` is the run before its ``counts`` were split off."""
        faults = {key: each._judged[key] for each in counts for key in each._held if key in each._judged}
        measured = {each.id: each for each in whole.results}
        run, position = self._run, self._position
        return RunSummary(
            run_id=run.run_id,
            started=run.started,
            commit=run.commit,
            subject=position.subject,
            time=position.time,
            depth=position.depth,
            device=DeviceInfo(run.device.key, run.device.name),
            versions=run.versions,
            points={
                each.id: self._point(measured[each.id], entries.get(each.id), faults.get(each.id))
                for each in run.results
                if not each.unreliable
            },
        )

    def _point(self, result: Result, entry: AnyEntry | None, counted: Result | None) -> Point:
        judged = self._judged.get(result.id, result)
        slower = [each for part in (judged, counted) if part for each in part.findings if each.verdict == "slower"]
        workload = json.dumps(to_json(differences.tensors_alone(result.workload), sparse=True), sort_keys=True)
        point = Point(
            kernel=result.kernel,
            median_s=result.median_s and stats.rounded(typical_s(result)),
            work=count_entries.weight(result.work) if result.work else None,
            peak_bytes=result.peak_bytes or None,
            verdict="slower" if slower else judged.verdict,
            why=dict(map(_why, slower)) or None,
            lines=result.lines,
            versions_changed=self._versions.get(result.id) or None,
            tolerance=result.tolerance if result.median_s else result.work_tolerance,
            metrics={name: value for name, value in result.metrics.items() if value is not None},
            workload=None if result.imported else hashlib.sha256(workload.encode()).hexdigest()[:8],
        )
        if entry:
            point.hold_to(entry.baseline)
            point.accepted = entry.baseline.reason
            point.accepted_commit = entry.baseline.commit if entry.baseline.reason else None
            point.was = entry.was
        return point


def _why(finding: Finding) -> tuple[str, str]:
    if finding.kind == "time":
        return "time", f"time {units.change(finding.ratio or 1)}"
    return finding.reason, finding.detail.partition(";")[0]


def _placed(entry: AnyEntry, recorded: Recorded) -> AnyEntry:
    unapproved = entry.unapproved and replace(entry.unapproved, time=entry.unapproved.time or recorded.time)
    return replace(entry, recorded=recorded, unapproved=unapproved, absence=None)


def _elsewhere(entry: AnyEntry, run: Run, move: Move) -> str:
    """Imported runs all go under one device key, whatever they were measured on."""
    changes = differences.versions(entry.baseline.versions, run.versions)
    named = [changes[name] for name in ("machine", "python") if name in changes and changes[name] not in move.why]
    return f"from another machine or Python: {', '.join(named)}" if named else ""
