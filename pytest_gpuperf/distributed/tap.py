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
    _library: torch.library.Library | None = None

    def open(self, listener: Callable[[Operation], None]) -> None:
        self._library = torch.library.Library("c10d", "IMPL")
        for operator in _operators():
            kernel: Any = functools.partial(_pass_on, listener, operator)
            kernel = torch.compiler.disable(kernel) if "torch._dynamo" in sys.modules else kernel
            self._library.impl(operator, kernel, _KEY, with_keyset=True)

    def close(self) -> None:
        if self._library:
            self._library._destroy()
            self._library = None


def _pass_on(listener: Callable[[Operation], None], operator: Any, keys: Any, *args: Any, **kwargs: Any) -> Any:
    given = dict(zip((each.name for each in operator._schema.arguments), args, strict=False)) | kwargs
    group = dist.ProcessGroup.unbox(given["process_group"])
    ranks = groups.ranks_of(group)
    partner = given.get("dst", given.get("src"))
    if partner is not None:
        ranks = [dist.get_rank(), ranks[partner]]
    device = torch.device("cuda" if keys.has(torch._C.DispatchKey.CUDA) else "cpu")
    name = operator.__name__.lstrip("_")
    kind = next((kind for start, kind in _KINDS.items() if name.startswith(start)), None)
    listener(Operation(kind, ranks, groups.backend_of(group, device)))
    return operator.redispatch(keys.remove(getattr(torch._C.DispatchKey, _KEY)), *args, **kwargs)


@functools.cache
def _operators() -> list[Any]:
    names = (name[6:].partition(".") for name in torch._C._dispatch_get_all_op_names() if name.startswith("c10d::"))
    found = (getattr(getattr(torch.ops.c10d, name), overload or "default") for name, _, overload in names)
    return [each for each in found if any(argument.name == "process_group" for argument in each._schema.arguments)]
