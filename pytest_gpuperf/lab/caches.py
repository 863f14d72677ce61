"""Which compile caches the two sides may share, and whether they may share an import of torch."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

APART = (
    *("TORCH_EXTENSIONS_DIR", "NUMBA_CACHE_DIR", "FLASHINFER_WORKSPACE_BASE", "TILELANG_CACHE_DIR"),
    *("TORCHINDUCTOR_CACHE_DIR", "CUPY_CACHE_DIR"),
)
"""Their keys are names, or leave out what a project can change: Inductor's lowerings, or CuPy's included headers."""
TRITON = "TRITON_CACHE_DIR"
_UNKEYED = re.compile(rb"^\w+\s*[:=].*constexpr|\b(?!tl\.)\w+\.[A-Z][A-Z\d_]+\b", re.MULTILINE)
"""Triton's key has a kernel's source, but a global constant only from 3.5, and never one taken from a module."""
_READ_AT_IMPORT = re.compile(
    rb"""(^|["'\s])(G?OMP|KMP|MKL|OPENBLAS|ATEN|DNNL|ONEDNN|NPY|THP|C10|PYTORCH|TORCH)_[A-Z\d_]+["'=]"""
)
MAX_BYTES = 2**20


def texts(files: Iterable[Path]) -> list[bytes]:
    return [path.read_bytes() for path in files if path.is_file() and path.stat().st_size < MAX_BYTES]


def triton_folder(env: Mapping[str, str]) -> str:
    return env.get(TRITON) or os.path.join(env.get("TRITON_HOME") or os.path.expanduser("~"), ".triton", "cache")


def can_share_triton(read: Iterable[bytes]) -> bool:
    return not any(b"triton.jit" in text and _UNKEYED.search(text) for text in read)


def can_share_import(read: Iterable[bytes]) -> bool:
    """Not if the project may set a variable that torch, or a library of its, reads as it is loaded."""
    return not any(map(_READ_AT_IMPORT.search, read))
