"""A function's backward pass as a subject. Each call gets a fresh graph and gradients, made outside the timing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass, transform_subclass

from .. import units
from ..errors import GpuperfError
from . import containers, inputs, tensors
from .subject import Subject

__tracebackhide__ = True


class Backward(Subject):
    """A call returns the gradients of ``leaves``: the arguments that need one, then any parameters."""

    of_a_loss = 1.0
    """The gradient of an output that is a single number."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None,
        setup: Callable[[], object] | None,
    ) -> None:
        super().__init__(function, args, kwargs, self._set_up)
        self.users_setup = setup
        self._bind(self._run)
        self.leaves: list[torch.Tensor] = []
        self.arguments: list[int] = []
        """The id of each argument that has one of the first leaves."""
        self._graph: tuple[list[torch.Tensor], list[torch.Tensor]] | None = None
        self._gradients: list[torch.Tensor] = []
        own_file = getattr(getattr(function, "__code__", None), "co_filename", None)
        self._modules = inputs.modules(self, own_file)
        referred = inputs.walk(inputs.reachable(self, own_file)[1], _needs_gradient)
        self._ends = [each for each in referred if not each.is_leaf]
        self._accumulates = any(_is_wrapper(inner) for each in self._modules for inner in each.modules())

    @property
    def has_loss(self) -> bool:
        return any(each.dim() == 0 for each in self._gradients)

    @property
    def of_the_outputs(self) -> list[torch.Tensor]:
        """The gradients that the next call is given."""
        return self._graph[1] if self._graph else []

    def with_a_loss_of(self, gradient: float) -> "Backward":
        other = Backward(self.function, self.args, self.kwargs, None)
        other.of_a_loss = gradient
        return other

    def _set_up(self) -> None:
        if self.users_setup is not None:
            self.users_setup()
        self.forward()

    def forward(self) -> None:
        self._graph = None
        own: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

        def cut(value: Any) -> Any:
            """The graph that made an argument is not to be timed, and could be run only once."""
            if not _needs_gradient(value):
                return value
            if id(value) not in own:
                leaf = value if value.is_leaf else value.detach().requires_grad_()
                own[id(value)] = leaf, leaf if value.is_leaf else leaf.clone()
            return own[id(value)][1]

        parameters = [each for module in self._modules for each in module.parameters() if each.requires_grad]
        with torch.enable_grad():
            args, kwargs = tensors.mapped(cut, (self.args, self.kwargs))
            outputs = list(_outputs(self.function(*args, **kwargs), set()))
        if not outputs:
            raise GpuperfError("backward=True, but no output needs a gradient; give an input requires_grad=True")
        self.arguments = list(own)
        nodes = _graph_of(outputs, self._ends)
        self._accumulates |= any(type(node).__name__ == "CheckpointFunctionBackward" for node in nodes)
        found = [node.variable for node in nodes if type(node).__name__ == "AccumulateGrad"]
        found = [*parameters, *found] if self._accumulates else [*found, *(t for t in self._ends if t.grad_fn in nodes)]
        self.leaves = tensors.unique([leaf for leaf, _ in own.values()] + found)
        if [each.shape for each in outputs] != [each.shape for each in self._gradients]:
            self._gradients = [_gradient(each, seed, self.of_a_loss) for seed, each in enumerate(outputs)]
        self._graph = outputs, [each.clone() for each in self._gradients]  # Some kernels overwrite theirs.

    def _run(self) -> tuple[torch.Tensor | None, ...]:
        if self._graph is None:
            raise GpuperfError("backward=True needs a fresh graph for each call, so its timer must make one call only")
        outputs, gradients = self._graph
        self._graph = None
        if not self._accumulates:
            return torch.autograd.grad(outputs, self.leaves, gradients, allow_unused=True)
        # DDP and FSDP reduce a gradient as it is accumulated, and a reentrant checkpoint refuses anything else.
        before = self._exchange([None] * len(self.leaves))
        try:
            torch.autograd.backward(outputs, gradients)
        finally:
            found = self._exchange(before)
        return found

    def _exchange(self, gradients: Sequence[torch.Tensor | None]) -> tuple[torch.Tensor | None, ...]:
        held = tuple(leaf.grad for leaf in self.leaves)
        for leaf, gradient in zip(self.leaves, gradients, strict=True):
            leaf.grad = gradient
        return held


def _outputs(value: Any, seen: set[int]) -> Iterator[torch.Tensor]:
    """Those that need a gradient. They come by name, so that two implementations give each the same one."""
    if _needs_gradient(value):
        yield value
    elif id(value) not in seen and not issubclass(type(value), torch.nn.Module):
        seen.add(id(value))
        for _, each in sorted(containers.parts(value).items(), key=lambda part: units.in_order(part[0])):
            yield from _outputs(each, seen)


def _is_wrapper(module: torch.nn.Module) -> bool:
    names = {kind.__name__ for kind in type(module).__mro__}
    return not names.isdisjoint(("DistributedDataParallel", "FullyShardedDataParallel", "FSDPModule"))


def _needs_gradient(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _is_floating(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


def _graph_of(outputs: Sequence[torch.Tensor], ends: Sequence[torch.Tensor]) -> dict[Any, None]:
    """Its nodes, short of those that made ``ends``: like an argument's, that graph is not the function's."""
    nodes: list[Any] = list(dict.fromkeys(each.grad_fn for each in outputs if each.grad_fn))
    seen = dict.fromkeys(nodes)
    last = {each.grad_fn for each in ends}
    for node in (node for node in nodes if node not in last):
        fresh = dict.fromkeys(each for each, _ in node.next_functions if each is not None and each not in seen)
        seen |= fresh
        nodes += fresh
    return seen


def _gradient(output: torch.Tensor, seed: int, of_a_loss: float) -> torch.Tensor:
    """Random, since ones would hide a wrong softmax, and the same for each implementation."""
    if output.dim() == 0 or output.is_meta:
        return torch.full_like(output, of_a_loss)
    if is_traceable_wrapper_subclass(output):  # A DTensor, or a jagged one.
        made: torch.Tensor = transform_subclass(  # type: ignore[no-untyped-call, unused-ignore]
            output, lambda _, inner: _gradient(inner, seed, 1.0) if _is_floating(inner) else inner
        )
        return made
    generator = torch.Generator(output.device).manual_seed(seed + 1_000_003)
    dtype = torch.complex64 if output.is_complex() else torch.float32
    return torch.randn(output.shape, generator=generator, device=output.device, dtype=dtype).to(output.dtype)
