"""Keeping the ranks of a DistributedDataParallel module in step. One call more on one rank would hang them all."""

from collections.abc import Iterable
from typing import Any

import torch


def parallel_module(modules: Iterable[torch.nn.Module]) -> Any:
    kind = torch.nn.parallel.DistributedDataParallel
    return next((inner for module in modules for inner in module.modules() if isinstance(inner, kind)), None)


class Lockstep:
    def __init__(self, modules: Iterable[torch.nn.Module] = ()) -> None:
        self._module = parallel_module(modules)
        self.active: bool = self._module is not None and self._module.process_group.size() > 1

    def all_done(self, done: bool) -> bool:
        if not self.active:
            return done
        flag = torch.tensor([int(done)], device=self._module.device)
        torch.distributed.all_reduce(flag, torch.distributed.ReduceOp.MIN, self._module.process_group)
        return bool(flag.item())
