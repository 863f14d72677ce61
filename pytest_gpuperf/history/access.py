"""Opening a history that is a folder or a git URL, to read it or to change it."""

import contextlib
import random
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from .. import clock
from ..errors import GpuperfError
from ..provenance.git import GitError
from ..store import writing
from ..store.location import is_remote
from . import remotes
from .files import Folder
from .layout import History
from .tree import Tree

T = TypeVar("T")
MAX_TRIES = 100
MAX_REFUSALS = 3
"""Failed pushes while the remote stood still. One alone may have met another job's lock."""


def require(location: str) -> None:
    if not (is_remote(location) or Path(location).exists()):
        raise GpuperfError(f"there is no history at {location}; `gpuperf record --history` starts one")


@contextlib.contextmanager
def reading(location: str) -> Iterator[History]:
    if not is_remote(location):
        require(location)
        yield History(Folder(Path(location)))
        return
    remote = remotes.Cached(location)
    with writing.locked(remote.git.folder), remote.recovered():
        try:
            tip = remote.update()
            history = History(Tree(remote.git, tip, remote.shown))
            history.absent = tip is None
        except GitError as error:
            if not (cached := remote.cached()):
                raise GpuperfError(f"cannot reach {remote.shown}, and none of it is cached: {error}") from None
            history = History(Tree(remote.git, cached, remote.shown, offline=True))
            history.stale = f"cannot reach {remote.shown}, so using the cache: {error}"
        yield history


def change(location: str, work: Callable[[History], T], message: str, *, push: bool) -> T:
    """Apply ``work``. When another job pushes first it is applied again on top of theirs, so nothing is ever forced."""
    if not push:
        if is_remote(location):
            raise GpuperfError(f"{location} is a remote repository, so a change to it needs --push")
        folder = Folder(Path(location))
        with writing.locked(folder.root):
            outcome = work(History(folder))
            folder.save()
        return outcome
    remote = remotes.Cached(location) if is_remote(location) else remotes.Clone(Path(location))
    with writing.locked(remote.git.folder), remote.recovered():
        try:
            return _push(remote, work, message)
        except GitError as error:
            raise GpuperfError(
                f"could not push to {remote.shown}: {error}. Nothing is lost: keep the run files, "
                "check that this job may push to that branch, and run the same command again"
            ) from None


def _push(remote: remotes.Remote, work: Callable[[History], T], message: str) -> T:
    tries = refusals = 0
    while True:
        tries += 1
        tree = Tree(remote.git, remote.update(), remote.shown)
        outcome = work(History(tree))
        if (commit := tree.save(message)) is None:
            return outcome
        try:
            remote.push(commit)
        except GitError:
            refusals = refusals + 1 if remote.update() == tree.commit else 0
            if refusals >= MAX_REFUSALS or tries >= MAX_TRIES:
                raise
            clock.real_sleep(random.SystemRandom().uniform(0, min(0.1 * 2**tries, 3)))
        else:
            remote.keep(commit)
            return outcome
