"""Putting an old commit in a folder, without touching the user's tree, index or refs."""

import shutil
from pathlib import Path, PurePosixPath

from ..provenance import sources
from ..provenance.repo import Repo

_PLAIN = ("core.sparseCheckout=false", "core.splitIndex=false", "core.fsmonitor=false", "core.hooksPath=/dev/null")


def tree_in(folder: Path, repo: Repo) -> Path:
    """It has the checkout's name, which a project may import itself by."""
    return folder / "tree" / (repo.root.name or "root")


def export(repo: Repo, commit: str, target: Path) -> None:
    _check_out(repo, commit, target)
    for folder in {PurePosixPath(path).parent for path in repo.tree(commit)}:
        for name in (str(folder / each) for each in sources.VERSION_FILES):
            if (repo.root / name).is_file() and name not in repo.files and not (target / name).exists():
                shutil.copy(repo.root / name, target / name)


def _check_out(repo: Repo, commit: str, target: Path) -> None:
    """Through an index of our own, because ``git archive`` drops export-ignored files."""
    repo.obtain(commit)  # A submodule may be shallow too.
    repo.fetch_files(commit)
    target.mkdir(parents=True, exist_ok=True)
    index = target.with_name(f".{target.name}.index")
    env = {"GIT_INDEX_FILE": str(index)}
    config = [word for setting in _PLAIN for word in ("-c", setting)]
    repo.run(*config, "read-tree", commit, env=env)
    repo.run(*config, "checkout-index", "--force", "--all", f"--prefix={target}/", env=env)
    index.unlink(missing_ok=True)
    for path, inner in repo.tree(commit).items():
        # A submodule that is not checked out here is not used by the live code either.
        if (target / path).is_dir() and not (target / path).is_symlink() and (repo.root / path / ".git").exists():
            _check_out(Repo(repo.root / path), inner, target / path)
