"""Fetching what a shallow or single-branch clone lacks, from its own remote into our cache."""

import contextlib
import functools
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

import platformdirs

from .. import clock, secrets
from . import git
from .git import GitError

LIMIT_S = 120
"""For all the fetches of a run."""
STALE_S = 24 * 3600
_NEEDED_TO_CONNECT = re.compile(r"(http|credential|url|protocol|ssh)\.|core\.(sshcommand|askpass|gitproxy)$")
_UNATTENDED = {"GCM_INTERACTIVE": "never", "SSH_ASKPASS_REQUIRE": "never"}


class Fetcher:
    """Each process has a bare repository of its own, so none waits for another or meets what a killed one left.

    It borrows the clone's objects, so only the difference is downloaded.
    """

    def __init__(self, root: Path, shallow_file: Path) -> None:
        self._root = root
        self.shallow_file = shallow_file
        self.env: dict[str, str] = {}
        """What lets git, run in the clone, see all that has been fetched."""
        self.failure = ""
        self._left_s: float = LIMIT_S
        self.fetch = functools.cache(self._fetch)

    @functools.cached_property
    def config(self) -> list[tuple[str, str]]:
        rows = (row.partition("\n") for row in git.run(self._root, "config", "--list", "-z").split("\0")[:-1])
        return [(key, value) for key, _, value in rows]

    @functools.cached_property
    def url(self) -> str | None:
        urls = {key: value for key, value in self.config if re.fullmatch(r"remote\..+\.url", key)}
        return urls.get("remote.origin.url") or next(iter(urls.values()), None)

    def tips(self, *refs: str) -> dict[str, str]:
        """The commits of those that the remote has."""
        rows = map(str.split, self._ask("ls-remote", "gpuperf", *refs).splitlines())
        return {ref: commit for commit, ref in rows}

    def _fetch(self, *commits: str, depth: int | None) -> None:
        options = ["--quiet", "--no-tags", "--no-auto-gc", "--recurse-submodules=no"]
        # The clone's objects can only be built on by a fetch that expects no more of them than it has.
        options += [f"--filter={value}" for key, value in self.config if key.endswith(".partialclonefilter")]
        if depth:
            options.append(f"--depth={depth}")
        self._ask("fetch", *options, "gpuperf", *(f"{commit}:refs/fetched/{commit}" for commit in commits))

    def _ask(self, *args: str) -> str:
        if self.url is None or self._left_s <= 0:
            return ""
        began = clock.now()
        try:
            env = {**self._settings(self.url), **_UNATTENDED, "GIT_DIR": str(self._folder)}
            return os.fsdecode(git.raw(self._root, *args, stdin=b"", env=env, timeout=self._left_s, detached=True))
        except (GitError, OSError) as error:
            self.failure = secrets.about(self.url, str(error))
            return ""
        finally:
            self._left_s -= clock.now() - began

    def _settings(self, url: str) -> dict[str, str]:
        """The clone's own, through the environment, so that no credential reaches a file or the process list."""
        given = [row for row in self.config if _NEEDED_TO_CONNECT.match(row[0])]
        given += [("remote.gpuperf.url", url), ("core.hooksPath", os.devnull), ("fetch.unpackLimit", "1")]
        env = {"GIT_CONFIG_COUNT": str(len(given))}
        for number, (key, value) in enumerate(given):
            env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return env

    @functools.cached_property
    def _folder(self) -> Path:
        cache = platformdirs.user_cache_path("pytest-gpuperf") / "fetched"
        cache.mkdir(parents=True, exist_ok=True)
        for left in cache.iterdir():
            with contextlib.suppress(OSError):
                if time.time() - left.stat().st_mtime > STALE_S:
                    shutil.rmtree(left)
        self._scratch = tempfile.TemporaryDirectory(dir=cache, ignore_cleanup_errors=True)
        folder = Path(self._scratch.name)
        objects, kind, head = git.run(
            self._root, "rev-parse", "--git-path", "objects", "--show-object-format", "HEAD"
        ).splitlines()
        git.run(folder, "init", "--quiet", "--bare", "--template=", f"--object-format={kind}")
        (folder / "objects/info/alternates").write_bytes(os.fsencode(self._root / objects))
        if self.shallow_file.exists():
            shutil.copyfile(self.shallow_file, folder / "shallow")
        git.run(folder, "update-ref", "refs/heads/clone", head, env={"GIT_DIR": "."})
        self.shallow_file = folder / "shallow"
        borrowed = filter(None, (str(folder / "objects"), os.environ.get("GIT_ALTERNATE_OBJECT_DIRECTORIES")))
        self.env = {
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": os.pathsep.join(borrowed),
            "GIT_SHALLOW_FILE": str(self.shallow_file),
        }
        return folder
