"""Where a helper or a build keeps compiled kernels and temporary files."""

import os
from collections.abc import Iterable
from pathlib import Path

INDUCTOR = "TORCHINDUCTOR_CACHE_DIR"
_USUAL = {
    INDUCTOR: None,  # torch sets the variable when it first needs the folder.
    "TRITON_CACHE_DIR": "~/.triton/cache",
    "TORCH_EXTENSIONS_DIR": "~/.cache/torch_extensions",
    "CUPY_CACHE_DIR": "~/.cupy/kernel_cache",
    "NUMBA_CACHE_DIR": None,
    "TILELANG_CACHE_DIR": "~/.tilelang/cache",
}
"""The variable of each compile cache, and where it is without that."""
_NEVER_SHARED = ("FLASHINFER_WORKSPACE_BASE", "TMPDIR")
"""These name folders that hold other things too."""


def empty(folder: Path, more: Iterable[str]) -> dict[str, str]:
    """The variables for fresh ones. A cache's keys can leave out what a commit changes, such as an included header."""
    folders = {name: folder / name.lower() for name in (*_USUAL, *_NEVER_SHARED, *more)}
    for each in folders.values():
        each.mkdir(exist_ok=True)
    return {name: str(each) for name, each in folders.items()}


def of_the_test_run(more: Iterable[str], live: Path) -> dict[str, str]:
    """The variables for those that this process has, which are right only for the very code that it runs."""
    named = {name: os.environ.get(name) or usual for name, usual in (dict.fromkeys(more) | _USUAL).items()}
    found = {name: os.path.realpath(os.path.expanduser(folder)) for name, folder in named.items() if folder}
    return {name: folder for name, folder in found.items() if os.path.isdir(folder) and not live.is_relative_to(folder)}
