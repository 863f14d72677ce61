"""Which tensors of two functions are each one's copy of the same thing."""

from collections import Counter
from collections.abc import Mapping

import torch

from ..timing import tensors
from . import closeness

SAMPLED = 256


def find(theirs: Mapping[str, torch.Tensor], ours: Mapping[str, torch.Tensor]) -> dict[str, str]:
    """Our name for each of theirs. Fresh norms all have the same weights, so names decide before values alone do."""
    if not (theirs and ours):
        return {}
    wanted, free = (_samples(each) for each in (theirs, ours))
    found: dict[str, str] = {}
    for by_name in (True, False):
        claims = {}
        for name in wanted.keys() - found.keys():
            named = (each for each in free if not by_name or _path(each) == _path(name))
            alike = (each for each in named if _kind(ours[each]) == _kind(theirs[name]))
            if len(equal := [each for each in alike if _are_equal(free[each], wanted[name])]) == 1:
                claims[name] = equal[0]
        counts = Counter(claims.values())
        found |= {name: each for name, each in claims.items() if counts[each] == 1}
        free = {name: each for name, each in free.items() if name not in found.values()}
    return found


def _samples(named: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name: tensors.sample(plain, SAMPLED).cpu() for name, each in named.items() for plain in tensors.of(each)}


def _path(name: str) -> str:
    """Without the variable that holds the module."""
    return name.partition(".")[2] or name


def _kind(tensor: torch.Tensor) -> object:
    return tensor.shape, tensor.is_floating_point(), tensor.requires_grad


def coarsest(*dtypes: torch.dtype) -> torch.dtype:
    return max(dtypes, key=closeness.rounding)


def _are_equal(one: torch.Tensor, other: torch.Tensor) -> bool:
    """A bf16 model may be a copy of an fp32 one."""
    dtype = coarsest(one.dtype, other.dtype)
    return tensors.same(one.to(dtype), other.to(dtype))
