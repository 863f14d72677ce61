"""Time GPU kernels under pytest and fail regressions against baselines kept in git.

The names in ``__all__`` are public, for annotations and ``except`` clauses. Modules not named in the docs are private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .errors import GpuperfError
    from .records import Measurement, Result
    from .session.fixture import GpuperfFixture
    from .session.tbe_fixture import TBEFixture

__version__ = "0.1.0"
__all__ = ["GpuperfError", "GpuperfFixture", "Measurement", "Result", "TBEFixture", "__version__"]

_HOMES = {
    "GpuperfError": ".errors",
    "GpuperfFixture": ".session.fixture",
    "Measurement": ".records",
    "Result": ".records",
    "TBEFixture": ".session.tbe_fixture",
}


def __getattr__(name: str) -> object:
    # Lazy, because this package is imported by every pytest run in the environment.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
