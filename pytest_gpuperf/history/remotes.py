"""Fetching from and pushing to a history's git repository: through a cache for a URL, or in the user's own clone."""

import contextlib
import hashlib
import os
import re
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from .. import secrets
from ..errors import GpuperfError
from ..provenance.git import GitError
from ..provenance.repo import Repo
from ..store.baselines import Baselines
from .files import Folder
from .layout import History
from .tree import Git, Tree

_TIP = "refs/gpuperf/tip"


class Remote(ABC):
    git: Git
    shown: str
    name = "origin"
    branch = ""

    @abstractmethod
    def update(self) -> str | None:
        """Fetch, and return the commit to build on. None means that there is none yet."""

    @abstractmethod
    def keep(self, commit: str) -> None:
        """Take in a commit that has been pushed."""

    @abstractmethod
    def recovered(self) -> contextlib.AbstractContextManager[None]:
        """Clear away what a job that was killed has left. The caller holds the lock on the folder."""

    def tip(self) -> str | None:
        ref = f"refs/heads/{self.branch}"
        rows = map(str.split, self.git("ls-remote", self.name, ref).splitlines())
        return next((row[0] for row in rows if row[1] == ref), None)

    def push(self, commit: str) -> None:
        self.git("push", "--quiet", "--no-thin", self.name, f"{commit}:refs/heads/{self.branch}")


class Cached(Remote):
    """A bare repository with the newest commit alone, whose files are downloaded as they are read."""

    def __init__(self, location: str) -> None:
        self._url, _, self.branch = location.partition("#") if not Path(location).exists() else (location, "", "")
        if Path(self._url).exists():
            self._url = Path(self._url).resolve().as_uri()
        self.shown = secrets.plain_url(self._url) + (f"#{self.branch}" if self.branch else "")
        digest = hashlib.sha256(os.fsencode(self.shown)).hexdigest()[:16]
        folder = platformdirs.user_cache_path("pytest-gpuperf") / digest
        # Through the environment, so that credentials in the URL reach neither a file nor the process list.
        self.git = Git(folder, {**_setting("remote.origin.url", self._url), "GIT_DIR": "."}, self._url)

    @contextlib.contextmanager
    def recovered(self) -> Iterator[None]:
        _remove_locks(self.git.folder)  # Nobody else uses the cache, so any lock in it is stale.
        version = self.git("version")
        if tuple(map(int, re.findall(r"\d+", version)[:2])) < (2, 31):
            advice = "upgrade it, or use a clone"
            raise GpuperfError(f"a history URL needs git 2.31 or later, and this is {version}; {advice}")
        self.git("init", "--quiet", "--bare")
        yield

    def update(self) -> str | None:
        self.branch = self.branch or self._default_branch()
        self.git("check-ref-format", f"refs/heads/{self.branch}")
        tip = self.tip()
        if tip and tip != self.cached():
            options = ("--quiet", "--no-tags", "--no-write-fetch-head", "--depth=1", "--filter=blob:none")
            self.git("fetch", *options, "origin", f"+refs/heads/{self.branch}:{_TIP}")
        return tip and self.cached()

    def cached(self) -> str | None:
        return self.git.commit_of(_TIP)

    def _default_branch(self) -> str:
        listed = self.git("ls-remote", "--symref", "origin", "HEAD", "refs/heads/*")
        branches = re.findall(r"refs/heads/(\S+)", listed)
        if branches:
            return str(branches[0] if listed.startswith("ref:") or "main" not in branches else "main")
        # Only a clone shows which branch an empty repository expects. It stores its URL, so it is given a stand-in.
        plain = secrets.plain_url(self._url) == self._url
        with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(GitError):
            run = Git(Path(scratch), {} if plain else _setting(f"url.{self._url}.insteadOf", "history:"), self._url)
            run("-c", "init.defaultBranch=main", "clone", "--quiet", "--", self._url if plain else "history:", ".")
            return run("symbolic-ref", "--short", "HEAD")
        return "main"

    def keep(self, commit: str) -> None:
        self.git("update-ref", _TIP, commit)


class Clone(Remote):
    OURS = ("runs", "snapshots", "baselines", "accepted")

    def __init__(self, folder: Path) -> None:
        repo = Repo.around(folder) if folder.is_dir() else None
        if repo is None or repo.root != folder.resolve():
            raise GpuperfError(f"--push needs a git URL, or a clone of the history's repository; {folder} is neither")
        self.git = Git(repo.root)
        self.shown = str(folder)
        remotes = self.git("remote").split()
        if not remotes:
            raise GpuperfError(f"--push needs a remote, and {folder} has none; add one: `git remote add origin URL`")
        self.name = "origin" if "origin" in remotes else remotes[0]
        self.branch = self.git("branch", "--show-current")
        if not self.branch:
            raise GpuperfError(f"--push needs a branch, and {folder} is on none; check one out")

    @contextlib.contextmanager
    def recovered(self) -> Iterator[None]:
        """The clone is the user's, so only what dates from a job of ours that never ended is undone."""
        inside = Path(self.git("rev-parse", "--absolute-git-dir"))
        marker = inside / "gpuperf-at-work"
        if marker.exists():
            _remove_locks(inside, since=marker.stat().st_mtime)
            if self.git.commit_of("MERGE_HEAD") and self.git.commit_of("MERGE_HEAD") == self.git.commit_of(_TIP):
                self.git("merge", "--abort")
        marker.touch()
        try:
            yield
        finally:
            marker.unlink()

    def update(self) -> str | None:
        run = self.git
        present = [name for name in self.OURS if (run.folder / name).exists()]
        if present and run("status", "--porcelain", "--", *present):
            run("add", "--", *present)
            run("commit", "--quiet", "-m", "Record earlier runs", "--", *present, **run.identity)
        if self.tip():
            refspec = f"+refs/heads/{self.branch}:{_TIP}"
            run("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", self.name, refspec)
            try:
                run("merge", "--quiet", "--ff-only", _TIP)
            except GitError:
                self._merge()
        return run.commit_of("HEAD")

    def _merge(self) -> None:
        """Runs are files of their own and never conflict. Baselines are merged entry by entry."""
        run = self.git
        base = None
        with contextlib.suppress(GitError):
            base = run("merge-base", "HEAD", _TIP)
        earlier, ours, theirs = (History(Tree(run, commit, self.shown)) for commit in (base, "HEAD", _TIP))
        merged = {key: _merged(*(side.baselines(key) for side in (earlier, ours, theirs))) for key in ours.devices()}
        run("merge", "--quiet", "--no-commit", "--allow-unrelated-histories", "-Xtheirs", _TIP, **run.identity)
        folder = Folder(run.folder)
        for key, entries in merged.items():
            History(folder).put_baselines(key, entries)
        folder.save()
        run("add", "--", *folder.written)
        run("commit", "--quiet", "-m", "Merge recorded runs", **run.identity)

    def keep(self, commit: str) -> None:
        self.git("merge", "--quiet", "--ff-only", commit)


def _remove_locks(git_folder: Path, since: float = 0) -> None:
    for lock in (*git_folder.glob("*.lock"), *git_folder.glob("refs/**/*.lock")):
        if lock.stat().st_mtime >= since:
            lock.unlink()


def _merged(base: Baselines, ours: Baselines, theirs: Baselines) -> Baselines:
    """Where both sides moved a baseline the remote's stands, unless ours was accepted by hand."""
    theirs.device = theirs.device or ours.device
    for key in {*base, *ours}:
        was, mine, other = (side[key].baseline if key in side else None for side in (base, ours, theirs))
        if mine != was and (other == was or (mine and mine.reason)):
            if mine:
                theirs[key] = ours[key]
            else:
                del theirs[key]
    return theirs


def _setting(key: str, value: str) -> dict[str, str]:
    count = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
    return {"GIT_CONFIG_COUNT": str(count + 1), f"GIT_CONFIG_KEY_{count}": key, f"GIT_CONFIG_VALUE_{count}": value}
