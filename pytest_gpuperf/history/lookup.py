"""A history's baselines, as they stood at the tested commit's nearest recorded ancestor."""

from ..errors import GpuperfError
from ..provenance.git import Repo
from ..store.baselines import Baselines
from . import access


def baselines_at_head(place: str, shown: str, key: str, repo: Repo) -> tuple[Baselines, str]:
    """Also returns words for where they came from."""
    if repo.head is None:
        raise GpuperfError(f"baselines from {shown} are chosen by commit, and this repository has none yet")
    with access.reading(place) as history:
        if commit := history.nearest(key, repo.ancestors(repo.head)):
            return history.snapshot(key, commit), "; ".join(filter(None, (f"{shown} at {commit[:7]}", history.stale)))
        if history.absent:
            return Baselines.of(None, shown), f"{shown} (that branch does not exist; gpuperf record makes it)"
        if history.stale:
            raise GpuperfError(f"{history.stale}; the cache has no baselines for this commit on {key}")
        if history.recorded_commits(key) and repo.shallow_ends:
            raise GpuperfError(f"no commit in this shallow clone is recorded in {shown}; fetch it all (fetch-depth: 0)")
    return Baselines.of(None, shown), f"{shown} (no ancestor of this commit is recorded for {key})"
