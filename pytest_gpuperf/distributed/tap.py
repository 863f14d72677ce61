"""Being told of each operation of torch.distributed just before it begins.

Python's functions, functional collectives, compiled code and DDP's reducer all go through the dispatcher's ``c10d``
operators. A kernel that is put in front of those costs other operators nothing, and torch.compile does not see it.
"""

import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from . import groups

__tracebackhide__ = True
_KEY = "BackendSelect"
_KINDS = {
    "allreduce": "all_reduce",
    "allgather": "all_gather",
    "reduce_scatter": "reduce_scatter",
    "alltoall": "all_to_all",
    "broadcast": "broadcast",
    "reduce": "reduce",
    "gather": "gather",
    "scatter": "scatter",
    "send": "send_recv",
    "recv": "send_recv",
}


class Operation(NamedTuple):
    kind: str | None
    """None for a barrier."""
    ranks: list[int]
    backend: str


class Tap:
    def __init__(self, listener: Callable[[Operation], None]) -> None:
        self._listener, self._library = listener, torch.library.Library("c10d", "IMPL")
        for operator in _operators():
            kernel: Any = functools.partial(self._pass_on, operator)
            kernel = torch.compiler.disable(kernel) if "torch._dynamo" in sys.modules else kernel
            self._library.impl(operator, kernel, _KEY, with_keyset=True)

    def close(self) -> None:
        self._library._destroy()

    def _pass_on(self, operator: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip((each.name for each in operator._schema.arguments), args, strict=False)) | kwargs
        group, name = dist.ProcessGroup.unbox(given["process_group"]), operator.__name__.lstrip("_")
        ranks = groups.ranks_of(group)
        if (partner := given.get("dst", given.get("src"))) is not None:
            ranks = [dist.get_rank(), ranks[partner]]
        device = torch.device("cuda" if keys.has(torch._C.DispatchKey.CUDA) else "cpu")
        kind = next((kind for start, kind in _KINDS.items() if name.startswith(start)), None)
        self._listener(Operation(kind, ranks, groups.backend_of(group, device)))
        return operator.redispatch(keys.remove(getattr(torch._C.DispatchKey, _KEY)), *args, **kwargs)


@functools.cache
def _operators() -> list[Any]:
    names = (name[6:].partition(".") for name in torch._C._dispatch_get_all_op_names() if name.startswith("c10d::"))
    found = (getattr(getattr(torch.ops.c10d, name), overload or "default") for name, _, overload in names)
    return [each for each in found if any(argument.name == "process_group" for argument in each._schema.arguments)]
