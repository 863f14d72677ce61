"""A history's baselines, as they stood at the tested commit's nearest recorded ancestor."""

from ..errors import GpuperfError
from ..provenance.git import DEEPEN
from ..provenance.repo import Repo
from ..store.baselines import Baselines
from . import acceptance, access


class OutOfReach(GpuperfError):
    """The history may have baselines for this commit, but they cannot be found from here."""


def baselines_at_head(place: str, shown: str, key: str, repo: Repo) -> tuple[Baselines, str]:
    """Also returns words for where they came from."""
    if repo.head is None:
        raise GpuperfError(f"baselines from {shown} are chosen by commit, and this repository has none yet")
    with access.reading(place) as history:
        commit = history.nearest(key, repo.ancestors(repo.head))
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
            raise OutOfReach(f"no commit in this shallow clone is recorded in {shown}; {DEEPEN}")
    return entries, f"{shown} (no ancestor of this commit is recorded for {key})"
