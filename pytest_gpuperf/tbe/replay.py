"""A config's tables and batches together, as a function to time."""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch

from ..errors import GpuperfError
from ..timing import tensors
from .requests import TBERequest
from .tables import TorchTables


@dataclass(eq=False, repr=False)
class TBEReplay:
    """Each call looks up the next of ``requests`` in ``module``. ``TBEConfig.replay`` makes one."""

    module: torch.nn.Module
    requests: list[TBERequest]
    backward: bool = False
    _workload: list[torch.Tensor] = field(init=False)
    """A dataclass's tensors are part of a benchmark's workload. So a baseline of other tables is never compared."""
    _next: Iterator[tuple[Callable[[], torch.Tensor], torch.Tensor | None]] = field(init=False)
    """As a field, this tells the checks of a result that each call has other inputs."""

    def __post_init__(self) -> None:
        if not self.requests:
            raise GpuperfError("a replay needs a count of 1 or more")
        calls = list(map(self._bind, self.requests))
        gradients: list[torch.Tensor | None] = [None] * len(calls)
        if self.backward:
            if isinstance(self.module, TorchTables):
                self.module.check_backward()
            like = functools.cache(lambda shape, dtype, device: torch.full(shape, 0.01, dtype=dtype, device=device))
            gradients = [like(out.shape, out.dtype, out.device) for out in (call() for call in calls)]
        self._next = itertools.cycle(zip(calls, gradients, strict=True))
        tables = max([*self.module.parameters(), *tensors.buffers(self.module)], key=torch.numel)
        self._workload = [tables, *(gradient for gradient in gradients[:1] if gradient is not None)]

    @property
    def backend(self) -> str:
        """``"fbgemm"`` or ``"torch"``."""
        return "torch" if isinstance(self.module, TorchTables) else "fbgemm"

    def _bind(self, request: TBERequest) -> Callable[[], torch.Tensor]:
        module = self.module
        if isinstance(module, TorchTables):
            return functools.partial(module.look_up, module.split(request), request.batch_size_per_feature_per_rank)
        return functools.partial(module, **{name: value for name, value in vars(request).items() if value is not None})

    def __call__(self) -> torch.Tensor:
        call, gradient = next(self._next)
        with torch.set_grad_enabled(self.backward):
            out = call()
        if gradient is not None:
            out.backward(gradient)
            if isinstance(self.module, TorchTables):  # FBGEMM updates its rows in the backward pass.
                self.module.update()
        return out
