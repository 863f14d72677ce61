"""What is asked of a check, by a test or by another process. This loads no torch."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class Rules(NamedTuple):
    """What a test says about comparing its function's results."""

    rtol: float | None = None
    atol: float | None = None
    ignore: Any = None
    check: Callable[[Any, Any], object] | None = None


class Change(NamedTuple):
    """How one call's inputs are to differ from the test's own."""

    fresh: tuple[str, str] | None = None
    """One of ``other_values.FRESH``'s kinds of tensor, and one of its ways."""
    nudge: int | None = None
    """Each odd one goes the opposite way to the one before."""
    rounding: float = 0.0
    """The least size of the nudge."""
    of_a_loss: float | None = None
    """The gradient of an output that is a single number, in place of 1."""


AS_GIVEN = Change()
SCALED = Change(of_a_loss=0.5)
"""A loss is timed with a gradient of 1, as in training, which would hide a kernel that ignores its gradient."""


class Question(NamedTuple):
    """One call that a helper process is to make and describe."""

    arguments: Sequence[str]
    """What to call the positional ones, which an old commit may have named otherwise."""
    change: Change = AS_GIVEN
    fresh: Sequence[str] = ()
    """The tensors that may be given fresh values."""
    wanted: Sequence[str] = ()
    """Those whose values it is to tell."""
    start_from: str | None = None
    """The file in which the other side has told them."""
