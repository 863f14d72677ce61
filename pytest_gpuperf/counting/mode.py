"""Seeing each operator, as a dispatch mode."""

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FrameType
from typing import Any

import torch
from torch._C import DispatchKey
from torch.utils._python_dispatch import TorchDispatchMode

from . import operators
from .guesses import Guesses
from .operands import Operands
from .stack import Compiled, Heard, Stack
from .tally import Site, Tally

__tracebackhide__ = True
KEEPS_COMPILED = hasattr(TorchDispatchMode, "ignore_compile_internals")
"""Before torch 2.8, no compiled code can run under a dispatch mode."""
_BACK_ENDS = (DispatchKey.CPU, DispatchKey.CUDA)


class Mode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, tally: Tally, stack: Stack, guesses: Guesses, operands: Operands | None) -> None:
        super().__init__()  # type: ignore[no-untyped-call, unused-ignore]
        self._tally = tally
        self._stack = stack
        self._guesses = guesses
        self._operands = operands
        self._forward: dict[int, Site] = {}
        """The line that made each node of autograd's graph, by its sequence number."""
        self._next_node = torch._C._autograd._get_sequence_nr()
        self._last_backward: Site | None = None
        self._seen = 0

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        """Otherwise one call would leave a compiled function running eagerly for good."""
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """That would import it, which takes seconds. Nothing is compiled while a call is counted."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if types and any(each.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__ for each in types):
            return NotImplemented  # The subclass comes back with the plain operators that it stands for.
        kwargs = kwargs or {}
        scope = self._stack.scope
        if scope.heard is Heard.NOTHING:
            return func(*args, **kwargs)
        operator = operators.of(func)
        key = _way_in(func)
        reads = self._guesses.reads()
        if key is None or any(each.is_nested for each in operators.tensors_in(args)):
            out = func(*args, **kwargs)
        else:
            seen = self._seen
            with self:
                out = func._op_dk(key, *args, **kwargs)
            if self._seen > seen or key == DispatchKey.CompositeImplicitAutograd:
                return out
        count = functools.partial(self._count, operator, args, kwargs, out)
        if self._guesses.reads() > reads:
            count = functools.partial(self._count_a_read, count, operator.name, sys._getframe())
        self._stack.unheard(count)
        return out

    def _count_a_read(self, count: Callable[[], None], name: str, frame: FrameType) -> None:
        self._guesses.settle()
        site = self._site()
        count()
        self._guesses.read(site, name, frame)

    def _site(self) -> Site:
        """A backward operator is put down to the line of its forward one."""
        node = torch._C._current_autograd_node()
        if node is None or self._stack.scope.is_own_backward:
            site = self._stack.here()
        else:
            site = self._forward.get(node._sequence_nr()) or self._last_backward or self._stack.here()
        self._last_backward = site if node else None
        made = torch._C._autograd._get_sequence_nr()
        if made != self._next_node:
            self._forward.update(dict.fromkeys(range(self._next_node, made), site))
            self._next_node = made
        return site

    def _count(self, operator: operators.Operator, args: Sequence[Any], kwargs: Mapping[str, Any], out: Any) -> None:
        tally, scope = self._tally, self._stack.scope
        site = self._site()
        if operator.is_free:
            return
        if operator.is_view:
            site.counts["views"] += 1
            if operator.allocates:
                tally.allocated(site, operators.tensors_in([out]), operators.tensors_in(args))
            return
        self._seen += 1
        cost = operator.cost(args, kwargs, out)
        site.add(operator.name, cost.counts, cost.largest)
        tally.allocated(site, cost.made)
        if self._operands:
            self._operands.add(operator.name, args, kwargs)
        if operator.is_opaque:
            tally.unseen[f"the inside of {operator.name}"] += 1
        if cost.waits_for is None:
            tally.computed(cost.read, cost.written)
        elif self._stack.would_wait():
            tally.wait(site, cost.waits_for)
        if scope.compiled is Compiled.IN_GRAPH:
            site.counts["compiled"] += 1
        elif scope.compiled is Compiled.EAGERLY:
            (tally.site(scope.fallback, scope.fallback.co_firstlineno) if scope.fallback else site).counts["eager"] += 1


@functools.cache
def _way_in(func: Any) -> DispatchKey | None:
    """For an operator that is made of others: a composite one under ``inference_mode``, or a ``custom_op``."""
    name = func.name()
    if not (isinstance(func, torch._ops.OpOverload) and torch._C._dispatch_has_kernel(name)):
        return None
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, name)
    if has(DispatchKey.CompositeImplicitAutograd) and not any(map(has, _BACK_ENDS)):
        return DispatchKey.CompositeImplicitAutograd
    if name not in getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", ()):
        return None
    kernels = [key for key in (*_BACK_ENDS, DispatchKey.CompositeExplicitAutograd) if has(key)]
    return kernels[0] if len(kernels) == 1 else None
