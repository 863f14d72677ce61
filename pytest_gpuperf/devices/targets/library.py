"""Loading the stand-in, in this process and in those that it starts, and what it can then be asked."""

import contextlib
import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from . import build

_TARGET = "_GPUPERF_TARGET"
_CACHES = {"TRITON_CACHE_DIR": "triton", "TORCHINDUCTOR_CACHE_DIR": "inductor"}


def active() -> str | None:
    """The target that this process runs on."""
    return os.environ.get(_TARGET) if hasattr(_process(), "gpuperf_reads") else None


def load(target: str) -> bool:
    """False if torch was here first. Then only a new process will have the stand-in."""
    if active() == target:
        return True
    folder = build.folder_for(target)
    is_in_time = "torch" not in sys.modules and not active()
    os.environ.update(_variables(target, folder))
    if is_in_time:
        ctypes.CDLL(str(folder / build.DRIVER), mode=ctypes.RTLD_GLOBAL)
        for name in (build.NVML, *build.BY_BARE_NAME):
            ctypes.CDLL(str(folder / name))
    return is_in_time


def _variables(target: str, folder: Path) -> dict[str, str]:
    """What autotuners choose here must not be found by a real card, so each cache is a folder of its own."""
    given = os.environ.get
    caches = {name: Path(given(name) or folder.parent / tool, f"gpuperf-{target}") for name, tool in _CACHES.items()}
    return {
        _TARGET: target,
        "LD_LIBRARY_PATH": ":".join(filter(None, (str(folder), given("LD_LIBRARY_PATH")))),
        "LD_PRELOAD": ":".join(filter(None, (build.DRIVER, given("LD_PRELOAD")))),  # A path could hold a space.
        "TRITON_LIBCUDA_PATH": str(folder),
        "CUDA_VISIBLE_DEVICES": "0",
        # Each stream's workspace would be in the peak of whichever call used it first.
        "CUBLAS_WORKSPACE_CONFIG": ":16:8",
        "CUBLASLT_WORKSPACE_SIZE": "64",
        **{name: str(path) for name, path in caches.items()},
    }


@functools.cache
def _process() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if sys.platform == "linux" else None


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(build.DRIVER)
    library.gpuperf_end.restype = ctypes.c_char_p
    return library


@functools.cache
def _number(name: str) -> ctypes.c_long:
    return ctypes.c_long.in_dll(_library(), name)


def reads() -> int:
    """How often values have been copied to the host. Each was zero."""
    return _number("gpuperf_reads").value


def times() -> int:
    """How often a pair of events has been asked for a time."""
    return _number("gpuperf_times").value


def is_endless() -> bool:
    """This call has read so many values that it has been refused more."""
    return _number("gpuperf_reads_in_call").value > _number("gpuperf_most_reads").value


def lacked() -> str | None:
    """The last function that this test called and the stand-in lacks."""
    name = ctypes.c_char_p.in_dll(_library(), "gpuperf_lacked").value
    return name.decode() if name else None


def next_call() -> None:
    _library().gpuperf_next_call()


def next_test() -> None:
    _library().gpuperf_next_test()


@contextlib.contextmanager
def logged() -> Iterator[list[str]]:
    """The list is filled at the end, with the lines that ``native/log.c`` describes."""
    lines: list[str] = []
    _library().gpuperf_begin()
    try:
        yield lines
    finally:
        lines += _library().gpuperf_end().decode(errors="replace").splitlines()
