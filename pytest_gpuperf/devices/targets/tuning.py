"""Triton on a target: its cache, and its autotuner, which cannot tell which candidate a card would take."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any
from unittest import mock


def keep_cache_as_lines_move() -> None:
    """A kernel's line number is in its cache key, so an edit would compile every kernel below it again."""
    function: Any = importlib.import_module("triton.runtime.jit").JITFunction
    function.starting_line_number = property(lambda self: 1, lambda self, number: None)


@contextlib.contextmanager
def noting_tuners() -> Iterator[list[Any]]:
    """Gives a list of the autotuners that have run."""
    tuners: list[Any] = []
    kind = getattr(sys.modules.get("triton.runtime.autotuner"), "Autotuner", None)
    if kind is None:
        yield tuners
        return
    run = kind.run

    def noted(self: Any, *args: Any, **kwargs: Any) -> Any:
        tuners.append(self)
        return run(self, *args, **kwargs)

    with mock.patch.object(kind, "run", noted):
        yield tuners


def forget(tuner: Any) -> None:
    """Its next call launches every candidate."""
    tuner.cache.clear()
    tuner.cache_results = False
