"""The user's own numbers."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

from ..errors import GpuperfError
from ..records import Measurement


def checked(given: object) -> Mapping[str, Any]:
    if not isinstance(given, Mapping) or not all(isinstance(name, str) and name.strip() for name in given):
        raise GpuperfError("metrics must map names to numbers, as in metrics={'error': 1e-3}")
    return {name: value if callable(value) else _number(name, value) for name, value in given.items()}


def evaluated(given: Mapping[str, Any], measurement: Measurement[Any]) -> dict[str, float | None]:
    return {name: _number(name, value(measurement)) if callable(value) else value for name, value in given.items()}


def _number(name: str, value: Any) -> float | None:
    """JSON cannot hold NaN or infinity, so those are stored as null."""
    with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError):
        if not isinstance(value, (str, bytes)):
            number = float(value.item() if hasattr(value, "item") else value)
            return number if math.isfinite(number) else None
    kind = type(value).__name__
    raise GpuperfError(f"the metric {name!r} is a {kind}; give one number, or a function of the measurement")
