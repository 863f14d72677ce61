"""What torch's operators are given, as hashes. On a target, that stands for the arguments of their kernels."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

MOST_WAYS = 64
"""For one operator. More are hashed as one."""
ALIGNED_BYTES = 16


class Operands:
    def __init__(self) -> None:
        self._seen = defaultdict[str, set[str]](set)

    def add(self, operator: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._seen[operator].add(repr(_form([args, sorted(kwargs.items())])))

    def forget(self) -> None:
        self._seen.clear()

    def hashes(self) -> dict[str, str]:
        """By operator, one for each way in which it was called, with spaces between."""
        ways = {name: sorted(digest([each], 6) for each in seen) for name, seen in sorted(self._seen.items())}
        return {name: " ".join(each) if len(each) <= MOST_WAYS else digest(each, 6) for name, each in ways.items()}


def _form(value: Any) -> Any:
    """A float, such as a learning rate, decides no work."""
    if isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.is_nested:
            return value.dtype
        return value.dtype, tuple(value.shape), value.stride(), value.storage_offset() * value.itemsize % ALIGNED_BYTES
    if isinstance(value, (list, tuple)):
        return [_form(each) for each in value]
    return value if isinstance(value, (int, str, torch.dtype, torch.memory_format)) else None


def digest(texts: Iterable[str], length: int = 10) -> str:
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:length]
