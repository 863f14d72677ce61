"""Putting an old commit in a folder, without touching the user's tree, index or refs."""

import shutil
from collections.abc import Collection
from pathlib import Path, PurePosixPath

from ..provenance import git, sources
from ..provenance.git import Repo

_PLAIN = ("core.sparseCheckout=false", "core.splitIndex=false", "core.fsmonitor=false", "core.hooksPath=/dev/null")


def export(repo: Repo, commit: str, target: Path, only: Collection[str] | None = None) -> None:
    repo.fetch_files(commit)
    _check_out(repo, commit, target, only)
    for folder in {PurePosixPath(path).parent for path in repo.tree(commit)}:
        for name in (str(folder / each) for each in sources.VERSION_FILES):
            if (repo.root / name).is_file() and name not in repo.files and not (target / name).exists():
                shutil.copy(repo.root / name, target / name)


def _check_out(repo: Repo, commit: str, target: Path, only: Collection[str] | None) -> None:
    """Through an index of our own, because ``git archive`` drops export-ignored files."""
    target.mkdir(parents=True, exist_ok=True)
    index, source = target.with_name(f".{target.name}.index"), repo.root
    env, config = {"GIT_INDEX_FILE": str(index)}, [word for setting in _PLAIN for word in ("-c", setting)]
    git.run(source, *config, "read-tree", commit, env=env)
    which, names = ("--all",) if only is None else ("-z", "--stdin"), "".join(f"{name}\0" for name in only or ())
    git.run(source, *config, "checkout-index", "--force", f"--prefix={target}/", *which, stdin=names, env=env)
    index.unlink(missing_ok=True)
    for path, inner in repo.tree(commit).items() if only is None else ():
        # A submodule that is not checked out here is not used by the live code either.
        if (target / path).is_dir() and not (target / path).is_symlink() and (source / path / ".git").exists():
            (submodule := Repo(source / path)).fetch_files(inner)
            _check_out(submodule, inner, target / path, None)
