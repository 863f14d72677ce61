"""Words for a test that has failed in a helper. An error's own text may hold anything, so it goes to the log."""

import re
import traceback
from pathlib import Path

import pytest

from ...errors import GpuperfError, first_line
from ...lab.protocol import Failed
from ...provenance import loaded

_OUT_OF_MEMORY = re.compile(r"out of memory|allocate memory|bad_alloc|ALLOC_FAILED", re.IGNORECASE)
_ABOUT_CODE = (ImportError, NameError, AttributeError, SyntaxError, GpuperfError)


def of(error: BaseException, root: Path, *, in_setup: bool, doing: str = "raised") -> Failed:
    if isinstance(error, pytest.skip.Exception):
        return Failed(f"skipped the test: {first_line(error)}")
    log = "".join(traceback.format_exception(error))
    if "MemoryError" in type(error).__name__ or _OUT_OF_MEMORY.search(str(error)):
        return Failed("ran out of memory", log=log, out_of_memory=True, in_setup=in_setup)
    return Failed(f"{doing} {type(error).__name__}{_words(error)}{_place(error, root)}", log=log)


def _words(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno:
        return f": {error.strerror}" + (f": {error.filename}" if error.filename else "")
    is_ours = isinstance(error, pytest.fail.Exception) and str(error).startswith("gpuperf: ")
    return f": {first_line(error)}" if is_ours or isinstance(error, _ABOUT_CODE) else ""


def _place(error: BaseException, root: Path) -> str:
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if Path(frame.f_code.co_filename).is_absolute() and (name := loaded.in_project(frame.f_code.co_filename, root)):
            return f" at {name}:{line}"
    return ""
