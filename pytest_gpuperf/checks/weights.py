"""A model's weights, which are too large to copy in case a function writes them. They are watched instead."""

from collections.abc import Iterable
from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from ..timing import tensors

COPIED_ANYWAY_BYTES = 2**24
_written = WeakIdKeyDictionary()  # type: ignore[no-untyped-call, unused-ignore]
"""Those that a function has been seen to write."""


class Weights:
    def __init__(self, reached: Iterable[Any], given: Iterable[torch.Tensor]) -> None:
        """``given`` were handed to the function by themselves, and so are inputs."""
        reached = list(reached)
        optimizers = (each for each in reached if issubclass(type(each), torch.optim.Optimizer))
        trained = (one for each in optimizers for group in each.param_groups for one in group["params"])
        inputs = set(map(id, (*given, *trained)))
        parameters = tensors.of([each for each in reached if type(each) is torch.nn.Parameter])
        found = [each for each in parameters if id(each) not in inputs and each not in _written]
        is_small = sum(each.nbytes for each in found) <= COPIED_ANYWAY_BYTES
        self.watched = [] if is_small else found
        self._sums = list(map(tensors.checksum, self.watched))

    def newly_written(self) -> list[torch.Tensor]:
        """These are inputs from now on."""
        pairs = list(zip(self.watched, self._sums, strict=True))
        found = [each for each, then in pairs if tensors.is_alive(each) and tensors.checksum(each) != then]
        _written.update((each, True) for each in found)
        self.watched = [each for each, _ in pairs if each not in _written]
        self._sums = [then for each, then in pairs if each not in _written]
        return found
