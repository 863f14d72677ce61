"""What one call does, in numbers that are the same on any machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated

Counts = Mapping[str, Annotated[int, ("minimum", 0), ("maximum", 10**30)]]
"""By the names in ``COUNTED``. One that is not there is zero."""
COUNTED = {
    "operators": "torch's operators, apart from views",
    "views": "Operators that make a view or only allocate",
    "convolutions": "Those operators that are convolutions, which take longer to start",
    "kernels": "Launches of Triton's kernels, and of those that Inductor generates",
    "bytes": "Bytes that operators and kernels read and write",
    "slow_elements": "Elements that cost more than their bytes, as in `exp`, norms, random numbers, sorts, transposes",
    "flops": "FLOPs of matrix products and attention in 32 bits",
    "conv_flops": "The same of convolutions",
    "half_flops": "Either, in 16 bits or fewer",
    "double_flops": "Either, in 64 bits",
    "copies": "Copies between devices",
    "copied_bytes": "Their bytes",
    "waits": "Waits for the host: `.item()`, `bool()`, `nonzero`, a print and the like",
    "python_calls": "Calls of Python functions",
    "own_calls": "Those of them that are the project's own",
    "peak_bytes": "The most memory held at once by tensors that the call made",
    "graphs": "Different graphs of `torch.compile` that ran. Each recompile and most graph breaks add one",
    "graph_calls": "How often they ran",
    "compiled": "The operators and kernels that ran in them",
    "breaks": "Graph breaks",
    "eager": "Operators that ran eagerly inside a compiled function",
}
FLOPS = ("flops", "conv_flops", "half_flops", "double_flops")
COUNT = "count"
"""The method of a result that was counted and not timed."""
KEY_PREFIX = "counts-"
"""With a type of device, it is the key under which counts are stored."""
FOLDER = "counts"
"""Theirs, inside a folder of baselines."""
OTHER_LINES = "(others)"
"""The file under which the lightest of very many lines are stored as one."""


@dataclass(frozen=True, kw_only=True)
class Line:
    """One line of the project, with the work that it starts. It is known by its text, since numbers move."""

    file: str
    """Relative to pytest's rootdir."""
    function: str = ""
    code: str = ""
    operators: Counts = field(default_factory=dict)
    """By name, with kernels and without views."""
    largest: str | None = None
    """The dtype and shape of its largest operand."""
    counts: Counts = field(default_factory=dict)
    number: int | None = None
    callers: tuple[int, ...] = ()
    """Places in ``Work.lines``, outermost first. Neither this nor the number is stored in a baseline."""


@dataclass(frozen=True, kw_only=True)
class Work:
    """That of one warmed call. If calls differ, of the second heaviest."""

    device: str
    """Its type, which decides the weights."""
    counts: Counts
    most: Counts | None = None
    """If calls differ, the most that any did."""
    unseen: Counts = field(default_factory=dict)
    """How often it entered code whose work cannot be counted, by a name for that code."""
    lines: tuple[Line, ...] = ()

    def of(self, name: str) -> int:
        return self.counts.get(name, 0)


@dataclass(frozen=True)
class Culprit:
    """A line that has added work, and words for what it has added."""

    file: str
    line: int | None
    code: str
    added: str
