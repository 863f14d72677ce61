"""Where a race is likely, the helpers' torch is imported beside the test run's, and not after it."""

import contextlib

import pytest

from ..lab.home import Home
from ..provenance.git import GitError
from ..provenance.repo import Repo
from . import options

_HOME = pytest.StashKey[list[Home]]()


def begin(config: pytest.Config, against: str) -> None:
    if getattr(config.known_args_namespace, "numprocesses", None):  # xdist's controller measures nothing.
        return
    with contextlib.suppress(GitError):  # That is reported later.
        repo = Repo.around(config.rootpath)
        if repo and (repo.modified or repo.resolve(against) != repo.head):
            home = Home(repo.root, config.invocation_params.dir, options.pristine(config)[0])
            config.stash[_HOME] = [home]
            config.add_cleanup(home.cleanup.close)
            home.prepare()


def take(config: pytest.Config) -> Home | None:
    """It can be had once."""
    homes = config.stash.get(_HOME, [])
    return homes.pop() if homes else None
