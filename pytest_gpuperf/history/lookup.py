"""A history's baselines, as they stood at the tested commit's nearest recorded ancestor."""

from ..errors import GpuperfError
from ..provenance.git import DEEPEN
from ..provenance.repo import Repo
from ..store.baselines import Baselines
from . import acceptance, access
from .layout import History


class OutOfReach(GpuperfError):
    """The history may have baselines for this commit, but they cannot be found from here."""


def baselines_at_head(place: str, shown: str, key: str, repo: Repo) -> tuple[Baselines, str]:
    """Also returns words for where they came from."""
    if repo.head is None:
        raise GpuperfError(f"baselines from {shown} are chosen by commit, and this repository has none yet")
    with access.reading(place) as history:
        commit = _nearest(history, key, repo, repo.head)
        entries = history.snapshot(key, commit) if commit else Baselines.of(None, shown)
        acceptance.take_in(history, key, entries, repo, repo.head, commit, live=True)
        if commit or entries:
            where = f"{shown} at {commit[:7]}" if commit else shown
            return entries, "; ".join(filter(None, (where, history.stale)))
        if history.absent:
            return entries, f"{shown} (that branch does not exist; gpuperf record makes it)"
        if history.stale:
            raise OutOfReach(f"{history.stale}; the cache has no baselines for this commit on {key}")
        if history.recorded_commits(key) and repo.shallow_ends:
            problem = f"no commit in this shallow clone is recorded in {shown}, and no more could be fetched"
            raise OutOfReach(f"{problem}; {DEEPEN}")
    return entries, f"{shown} (no ancestor of this commit is recorded for {key})"


def _nearest(history: History, key: str, repo: Repo, head: str) -> str | None:
    """A shallow clone is given as much of its past as that takes."""
    for _ in repo.deepening() if history.recorded_commits(key) else ():
        if commit := history.nearest(key, repo.ancestors(head)):
            return commit
    return None


def baselines_without_git(place: str, shown: str, key: str, commit: str | None) -> tuple[Baselines, str]:
    """No ancestor can be known, so they are the newest, unless this very commit is recorded."""
    with access.reading(place) as history:
        found = history.nearest(key, filter(None, (commit, history.newest(key))))
        entries = history.snapshot(key, found) if found else history.baselines(key)
        if history.stale and not entries:
            raise OutOfReach(f"{history.stale}; the cache has no baselines for {key}")
        where = f"{shown} at {found[:7]}" if found else shown
        return entries, "; ".join(filter(None, (where if entries else f"{shown} (not recorded yet)", history.stale)))
