"""Capturing the shape of embedding traffic as FBGEMM TBE data configs, and replaying it. No pytest is needed."""

from importlib import import_module
from typing import TYPE_CHECKING

from .config import TBEConfig
from .traffic import BatchParams, IndicesParams, PoolingParams

if TYPE_CHECKING:
    from .replay import TBEReplay
    from .reporter import TBEReporter
    from .requests import TBERequest

__all__ = ["BatchParams", "IndicesParams", "PoolingParams", "TBEConfig", "TBEReplay", "TBEReporter", "TBERequest"]


def __getattr__(name: str) -> object:
    # Lazy, so that a config can be read and checked without torch.
    if home := {"TBEReplay": ".replay", "TBERequest": ".requests", "TBEReporter": ".reporter"}.get(name):
        return getattr(import_module(home, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
