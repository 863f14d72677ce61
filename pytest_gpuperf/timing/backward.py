"""A function's backward pass as a subject. Each call gets a fresh graph and gradients, made outside the timing."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from ..errors import GpuperfError
from . import inputs, tensors
from .subject import Subject

__tracebackhide__ = True


class Backward(Subject):
    """A call returns the gradients of ``leaves``: the arguments that need one, then any parameters."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: Mapping[str, Any] | None,
        setup: Callable[[], object] | None,
    ) -> None:
        super().__init__(function, args, kwargs, self._set_up)
        self.users_setup, self._bound = setup, self._run
        self.leaves: list[torch.Tensor] = []
        self.arguments = 0
        self._graph: tuple[list[torch.Tensor], list[torch.Tensor]] | None = None
        self._gradients: list[torch.Tensor] = []

    def _set_up(self) -> None:
        if self.users_setup is not None:
            self.users_setup()
        self.forward()

    def forward(self) -> None:
        self._graph, own = None, dict[int, tuple[torch.Tensor, torch.Tensor]]()

        def cut(value: Any) -> Any:
            """The graph that made an argument is not to be timed, and could be run only once."""
            if not _needs_gradient(value):
                return value
            if id(value) not in own:
                leaf = value if value.is_leaf else value.detach().requires_grad_()
                own[id(value)] = leaf, leaf if value.is_leaf else leaf.clone()
            return own[id(value)][1]

        with torch.enable_grad():
            args, kwargs = tensors.mapped(cut, (self.args, self.kwargs))
            outputs = list(inputs.walk(self.function(*args, **kwargs), _needs_gradient))
        if not outputs:
            raise GpuperfError("backward=True, but no output needs a gradient; give an input requires_grad=True")
        self.arguments = len(own)
        self.leaves = list(
            {id(leaf): leaf for leaf in (*(leaf for leaf, _ in own.values()), *_leaves(outputs))}.values()
        )
        if [each.shape for each in outputs] != [each.shape for each in self._gradients]:
            self._gradients = [_gradient(each, seed) for seed, each in enumerate(outputs)]
        self._graph = outputs, [each.clone() for each in self._gradients]  # Some kernels overwrite theirs.

    def _run(self) -> tuple[torch.Tensor | None, ...]:
        if self._graph is None:
            raise GpuperfError("backward=True needs a fresh graph for each call, so its timer must make one call only")
        (outputs, gradients), self._graph = self._graph, None
        return torch.autograd.grad(outputs, self.leaves, gradients, allow_unused=True)


def _needs_gradient(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.requires_grad


def _leaves(outputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    nodes: list[Any] = list(dict.fromkeys(each.grad_fn for each in outputs if each.grad_fn))
    seen = set(nodes)
    for node in nodes:
        fresh = dict.fromkeys(each for each, _ in node.next_functions if each is not None and each not in seen)
        seen.update(fresh)
        nodes += fresh
    return [node.variable for node in nodes if type(node).__name__ == "AccumulateGrad"]


def _gradient(output: torch.Tensor, seed: int) -> torch.Tensor:
    """Random, since ones would hide a wrong softmax, and the same for each implementation."""
    if output.dim() == 0 or output.is_meta:
        return torch.ones_like(output)
    generator = torch.Generator(output.device).manual_seed(seed + 1_000_003)
    return torch.randn(output.shape, generator=generator, device=output.device, dtype=torch.float32).to(output.dtype)
