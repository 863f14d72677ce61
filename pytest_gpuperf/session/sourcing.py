"""Finding the run's baselines: in a folder, or in a history as they stood at the nearest recorded ancestor."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ..errors import GpuperfError, redacted
from ..history import access
from ..store import baselines
from ..store.baselines import Baselines
from ..store.git import Repo


class Source(NamedTuple):
    entries: Baselines
    shown: str | None = None
    """For a history; a folder's file is shown by its path."""
    warning: str | None = None


def find(setting: str, rootdir: Path, key: str, repo: Repo | None, *, update: bool) -> Source:
    folder = rootdir / Path(setting).expanduser()
    if not (access.is_remote(setting, rootdir) or (folder / "snapshots").is_dir()):
        return Source(Baselines(baselines.path_for(folder, key)))
    shown = redacted(setting)
    if update:
        raise GpuperfError(
            f"{shown} is a history, which --gpuperf-update does not change; use gpuperf record or accept"
        )
    if repo is None or repo.head is None:
        raise GpuperfError(f"baselines from {shown} are chosen by commit, and {rootdir} is not in a git repository")
    is_local = Path(str(folder).partition("#")[0]).exists()
    with access.reading(str(folder) if is_local else setting) as history:
        if commit := history.nearest(key, repo.ancestors(repo.head)):
            return Source(history.snapshot(key, commit), f"{shown} at {commit[:7]}", history.stale)
        if history.absent:
            return Source(Baselines.of(None, shown), f"{shown} (that branch does not exist; gpuperf record makes it)")
        if history.stale:
            raise GpuperfError(f"{history.stale}; the cache has no baselines for this commit on {key}")
        if history.recorded_commits(key) and repo.shallow_ends:
            raise GpuperfError(f"no commit in this shallow clone is recorded in {shown}; fetch it all (fetch-depth: 0)")
    return Source(Baselines.of(None, shown), f"{shown} (no ancestor of this commit is recorded for {key})")
