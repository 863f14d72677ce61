"""Looking at, copying and putting back the tensors in a nested value. A NumPy array counts, through a view of it."""

import contextlib
import copy
import dataclasses
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import torch

from . import inputs

SAMPLED = 2**12
WHOLLY_CHECKED = 2**18


def of(value: object) -> list[torch.Tensor]:
    """Those whose values can be read in the ordinary way, each once."""
    arrays = getattr(sys.modules.get("numpy"), "ndarray", torch.Tensor)
    found = {id(each): each for each in inputs.walk(value, lambda each: isinstance(each, (torch.Tensor, arrays)))}
    return [tensor for each in found.values() if (tensor := _plain(each)) is not None]


def _plain(value: Any) -> torch.Tensor | None:
    if not isinstance(value, torch.Tensor):
        with contextlib.suppress(TypeError, ValueError):
            return torch.from_numpy(value) if value.flags.writeable and value.size else None
        return None
    is_odd = type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided
    return None if is_odd or value.is_meta or value.is_nested or value.is_quantized or not value.numel() else value


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """The same structure with ``change`` applied to each leaf. What has no changed leaf is itself."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        old = {spec.name: getattr(value, spec.name, None) for spec in dataclasses.fields(value)}
    elif isinstance(value, (Mapping, list, tuple)):
        old = dict(value if isinstance(value, Mapping) else enumerate(value))  # type: ignore[arg-type]
    else:
        return change(value)
    if not (new := {key: made for key, each in old.items() if (made := mapped(change, each)) is not each}):
        return value
    if isinstance(value, tuple):
        return getattr(type(value), "_make", type(value))((old | new).values())
    fresh: Any = copy.copy(value)
    for key, each in new.items():
        if isinstance(value, (Mapping, list)):
            fresh[key] = each
        else:
            object.__setattr__(fresh, key, each)
    return fresh


def apart_from(held: Iterable[torch.Tensor], value: Any) -> Any:
    """``value``, with a copy of each tensor that shares memory with one of ``held``."""
    places = {each.untyped_storage().data_ptr() for each in held}

    def own(leaf: Any) -> Any:
        if not any(each.untyped_storage().data_ptr() in places for each in of(leaf)):
            return leaf
        return leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf.copy()

    return mapped(own, value)


def sample(tensor: torch.Tensor, most: int = SAMPLED) -> torch.Tensor:
    """A view of evenly spread elements."""
    view = tensor.detach()
    while view.numel() > most:
        longest = max(range(view.dim()), key=view.size)
        view = view[(slice(None),) * longest + (slice(None, None, min(-(-view.numel() // most), 64) | 1),)]
    return view


def version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    """Few operators take the 8-bit floats."""
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() == 1 else tensor


def is_finite(tensor: torch.Tensor) -> bool:
    wide = _wide(tensor.detach())
    return bool(wide.sum().isfinite() or wide.isfinite().all())  # A sum is far quicker, but can overflow.


def same(one: torch.Tensor, other: torch.Tensor) -> bool:
    if (one.shape, one.dtype, one.device) != (other.shape, other.dtype, other.device):
        return False
    one, other = _wide(one.detach()), _wide(other.detach())
    return torch.equal(one, other) or bool(((one == other) | (one.isnan() & other.isnan())).all())


def put_back(tensor: torch.Tensor, saved: torch.Tensor) -> None:
    """Unseen by autograd, so that a graph that was made before stays usable."""
    kept = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in tensor.stride())  # It may be expanded.
    with torch.inference_mode(tensor.is_inference()):
        tensor.data[kept].copy_(saved[kept])


class Dice:
    """The state of the generators that everything shares."""

    def __init__(self) -> None:
        self._torch = [(each, each.get_state()) for each in (torch.default_generator, *torch.cuda.default_generators)]
        self._numpy: Any = sys.modules.get("numpy.random")
        self._others = random.getstate(), self._numpy and self._numpy.get_state()

    def were_rolled(self) -> bool:
        if any(not torch.equal(each.get_state(), state) for each, state in self._torch):
            return True
        before, now = (state and (state[1].tobytes(), state[2:]) for state in (self._others[1], Dice()._others[1]))
        return random.getstate() != self._others[0] or bool(before != now)

    def put_back(self) -> None:
        for each, state in self._torch:
            each.set_state(state)
        random.setstate(self._others[0])
        if self._numpy:
            self._numpy.set_state(self._others[1])


@contextlib.contextmanager
def unrolled() -> Iterator[None]:
    dice = Dice()
    yield
    dice.put_back()
