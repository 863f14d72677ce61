"""Reaching git, other processes and the project's files from inside a test that has a fake file system.

The fake one is the default, so that the measured function never meets real files that it takes for fakes.
"""

import contextlib
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def in_reach() -> Iterator[None]:
    """Nothing of the test's may be called meanwhile."""
    pyfakefs = sys.modules.get("pyfakefs.fake_filesystem_unittest")
    patcher = pyfakefs.Patcher.PATCHER if pyfakefs else None
    if patcher is None or not getattr(patcher, "is_patching", False):
        yield
        return
    patcher.pause()
    try:
        yield
    finally:
        patcher.resume()
