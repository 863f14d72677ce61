"""What recording a run on main does to the entries that it has no result for."""

from dataclasses import replace

from ..gate.entries import Change
from ..provenance.commits import Finder
from ..provenance.repo import Repo
from ..records import Absence, AnyEntry, Run, Unmeasured
from ..store.baselines import Baselines

ON_PURPOSE = ("skipped", "xfailed", "made no measurement")
"""Any other reason for having no result is an accident of one run."""


def take(entries: Baselines, run: Run, repo: Repo | None) -> list[Change]:
    """Remove what was allowed to go, and note where the rest went missing."""
    unmeasured, gone = ({each.id: each for each in absent} for absent in (run.unmeasured, run.gone))
    measured, changes = {each.id for each in run.results}, []
    for key in [key for key in entries if key not in measured]:
        if not (found := gone.get(key) or unmeasured.get(key) or unmeasured.get(key.rpartition("::")[0])):
            continue
        entry = entries[key]
        if found.excuse == "allowed":
            changes.append(Change(key, "removed", None, entries.pop(key).baseline.median_s, "allowed to go"))
        elif repo and run.commit and not entry.absence and (key in gone or found.why.startswith(ON_PURPOSE)):
            # Decided once, or any later edit would be taken for the cause.
            in_code = _is_in_code(found, entry, repo, Finder(repo, entries.path), run.commit)
            entries[key] = replace(entry, absence=Absence(run.commit, in_code))
    return changes


def _is_in_code(found: Unmeasured, entry: AnyEntry, repo: Repo, finder: Finder, commit: str) -> bool:
    before, sources = entry.recorded.commit if entry.recorded else entry.baseline.commit, entry.baseline.sources
    if found.lacks or not (sources and before and repo.resolve(before)):
        return False
    return finder.at(before, sources) != finder.at(commit, sources)
