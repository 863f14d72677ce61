"""What a test says about comparing its function's results. This loads no torch."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Rules(NamedTuple):
    rtol: float | None = None
    atol: float | None = None
    ignore: Any = None
    check: Callable[[Any, Any], object] | None = None
