"""Putting an old commit in a scratch folder, without touching the user's tree, index or refs."""

import shutil
import subprocess
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePosixPath

from ..gate.evidence import RaceBroke
from ..provenance import git
from ..provenance.git import GitError, Repo
from . import process

VERSION_FILES = ("_version.py", "version.py", "__version__.py")
"""Build tools generate these and git ignores them. They hold no kernel, so the live ones are copied."""
BUILD_LIMIT_S = 3600
_PLAIN = ("core.sparseCheckout=false", "core.splitIndex=false", "core.fsmonitor=false", "core.hooksPath=/dev/null")


def export(repo: Repo, commit: str, target: Path, loaded: Iterable[str]) -> None:
    try:
        _check_out(repo.root, commit, target)
        for name in loaded:
            generated = PurePosixPath(name).name in VERSION_FILES and name not in repo.files
            if generated and (target / name).parent.is_dir() and not (target / name).exists():
                shutil.copy(repo.root / name, target / name)
    except (GitError, OSError) as error:
        raise RaceBroke(f"{commit[:7]} could not be exported: {error}") from None


def _check_out(source: Path, commit: str, target: Path) -> None:
    """Through an index of our own, because ``git archive`` drops export-ignored files."""
    target.mkdir(parents=True, exist_ok=True)
    index = target.with_name(f".{target.name}.index")
    env, config = {"GIT_INDEX_FILE": str(index)}, [word for setting in _PLAIN for word in ("-c", setting)]
    git.run(source, *config, "read-tree", commit, env=env)
    git.run(source, *config, "checkout-index", "--all", f"--prefix={target}/", env=env)
    index.unlink(missing_ok=True)
    for row in git.run(source, "ls-tree", "-r", "-z", commit).split("\0")[:-1]:
        meta, path = row.split("\t", 1)
        # A submodule that is not checked out here is not used by the live code either.
        if meta.split()[1] == "commit" and (source / path / ".git").exists():
            _check_out(source / path, meta.split()[2], target / path)


def build(command: str, folder: Path, env: Mapping[str, str], log: Path, waiting: Callable[[], None]) -> None:
    child = process.detached(command, folder, env, log, shell=True, stdin=subprocess.DEVNULL)
    try:
        if not process.ends_within(child, BUILD_LIMIT_S, waiting):
            raise RaceBroke(f"build_command did not finish in {BUILD_LIMIT_S} s")
        if code := child.returncode:
            raise RaceBroke(f"build_command exited with {code} in the old commit: {process.last_words(log)}")
    finally:
        process.kill(child)
