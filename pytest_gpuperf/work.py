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
    "conv_flops": "The same of convolutions, unless a GPU is denied TF32 for them",
    "half_flops": "Either, in 16 bits or fewer",
    "tf32_flops": "Those of matrix products where TF32 is allowed on a GPU",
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
    "launches": "On a target: kernels, copies, fills and calls of NVIDIA's libraries",
    "replayed": "Those of them that CUDA graphs replay",
    "spills": "On a target: the bytes a thread that compiled kernels keep on the stack, for want of registers",
    "guesses": "On a target: lines that read back a value on which the work may depend",
}
FLOPS = ("flops", "conv_flops", "half_flops", "tf32_flops", "double_flops")
COUNT = "count"
"""The method of a result that was counted and not timed."""
KEY_PREFIX = "counts-"
"""With a type of device, it is the key under which counts are stored."""
FOLDER = "counts"
"""Theirs, inside a folder of baselines."""
OTHER_LINES = "(others)"
"""The file under which the lightest of very many lines are stored as one, and likewise launches."""
GENERATED = "a generated kernel"
GRAPH = "a CUDA graph"
"""These two are among a line's operators."""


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
class Launched:
    """One way in which a call launches a kernel, or calls a library, on a target."""

    name: str
    count: Annotated[int, ("minimum", 1), ("maximum", 10**30)]
    arguments: str | None = None
    """A compiled kernel's numbers, or a library's shapes, types and math mode."""
    grid: str | None = None
    block: str | None = None
    code: str | None = None
    """A hash of its instructions, or for one of torch's own, of its whole name."""
    registers: int | None = None
    spills: int | None = None
    """These two are known if it was compiled in the run."""
    shared_bytes: int | None = None
    candidates: str | None = None
    """A hash of all that Triton's autotuner could have taken."""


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
    otherwise: Counts | None = None
    """On a target, what it does if each branch on a value goes the other way."""
    operands: Mapping[str, str] = field(default_factory=dict)
    """On a target, by operator, a hash of the shapes, strides and options of each way in which it is called."""
    launches: tuple[Launched, ...] = ()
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
