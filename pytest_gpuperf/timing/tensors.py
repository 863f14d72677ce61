"""Looking at, copying and putting back the tensors in a nested value. A NumPy array counts, through a view of it."""

import contextlib
import copy
import dataclasses
import functools
import math
import operator
import re
import sys
from collections import UserDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from . import inputs

SAMPLED = 2**12
WHOLLY_CHECKED = 2**18
IN_A_PIECE = 2**22
_DICTS = (dict, UserDict)
"""The copy of any other mapping may share its contents."""
_PACKED = re.compile(r"bits|int[1-7]$|_x2$")
_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}


def of(value: object) -> list[torch.Tensor]:
    """Those whose values can be read in the ordinary way, each once."""
    arrays = getattr(sys.modules.get("numpy"), "ndarray", torch.Tensor)
    found = unique(inputs.walk(value, lambda each: isinstance(each, (torch.Tensor, arrays))))
    return [tensor for tensor in map(_plain, found) if tensor is not None]


def buffers(module: torch.nn.Module) -> list[torch.Tensor]:
    """Also those that it has not registered, such as FBGEMM's quantised tables."""
    attributes = (value for each in module.modules() for value in vars(each).values())
    return unique([*module.buffers(), *(each for each in attributes if type(each) is torch.Tensor)])


def unique(values: Iterable[Any]) -> list[Any]:
    """By identity, since tensors compare element by element."""
    return list({id(each): each for each in values}.values())


def places(given: Iterable[torch.Tensor]) -> set[int]:
    """Tensors that share memory have the same."""
    return {each.untyped_storage().data_ptr() for each in given if is_alive(each)}


def _plain(value: Any) -> torch.Tensor | None:
    if not isinstance(value, torch.Tensor):
        with contextlib.suppress(TypeError, ValueError):
            return torch.from_numpy(value) if value.flags.writeable and value.size else None
        return None
    is_odd = type(value) not in (torch.Tensor, torch.nn.Parameter) or value.layout != torch.strided
    is_odd = is_odd or value.is_meta or value.is_nested or value.is_quantized
    return None if is_odd or not (value.numel() and is_alive(value)) else unpacked(value)


def unpacked(tensor: torch.Tensor) -> torch.Tensor:
    """Hardly an operator takes ``int4``, ``bits8`` or a pair of 4-bit floats, so those are seen as bytes."""
    return tensor.view(_INTEGERS[tensor.element_size()]) if _PACKED.search(str(tensor.dtype)) else tensor


def is_alive(tensor: torch.Tensor) -> bool:
    """FSDP frees a parameter's memory and leaves its shape, and to read it then is a crash, not an error."""
    with contextlib.suppress(RuntimeError):  # A CUDA graph has taken it back.
        return tensor.untyped_storage().nbytes() > 0
    return False


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    """The same structure with ``change`` applied to each leaf. What has no changed leaf is itself."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        old = {spec.name: getattr(value, spec.name, None) for spec in dataclasses.fields(value)}
    elif isinstance(value, (*_DICTS, list, tuple)):
        old = dict(value if isinstance(value, _DICTS) else enumerate(value))  # type: ignore[arg-type]
    else:
        return change(value)
    new = {key: made for key, each in old.items() if (made := mapped(change, each)) is not each}
    if not new:
        return value
    if isinstance(value, tuple):
        return getattr(type(value), "_make", type(value))((old | new).values())
    fresh: Any = copy.copy(value)
    for key, each in new.items():
        if isinstance(value, (*_DICTS, list)):
            fresh[key] = each
        else:
            object.__setattr__(fresh, key, each)
    return fresh


def copied(leaf: Any) -> Any:
    """Without its graph. It may lie in an input or a workspace, which the next call overwrites."""
    if isinstance(leaf, torch.Tensor):
        plain = unpacked(leaf.detach())
        return plain.clone() if plain.dtype == leaf.dtype else plain.clone().view(leaf.dtype)
    return leaf.copy() if of(leaf) else leaf


def sample(tensor: torch.Tensor, most: int = SAMPLED) -> torch.Tensor:
    """A view of evenly spread elements."""
    view = tensor.detach()
    while view.numel() > most:
        longest = max(range(view.dim()), key=view.size)
        step = min(math.ceil(view.numel() / most), 64) | 1
        view = view[(slice(None),) * longest + (slice(None, None, step),)]
    return view


def pieces(*alike: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
    """Views of tensors of one shape, small enough for what is computed from them to take little memory."""
    first = alike[0]
    if first.numel() <= IN_A_PIECE:
        yield alike
        return
    longest = max(range(first.dim()), key=first.size)
    count = math.ceil(first.numel() / IN_A_PIECE)
    for parts in zip(*(each.chunk(count, longest) for each in alike), strict=True):
        yield from pieces(*parts)


def version(tensor: torch.Tensor) -> int:
    return 0 if tensor.is_inference() else int(tensor._version)


def wide(tensor: torch.Tensor) -> torch.Tensor:
    """Few operators take the 8-bit floats."""
    return tensor.float() if tensor.is_floating_point() and tensor.element_size() == 1 else tensor


def is_finite(tensor: torch.Tensor) -> bool:
    parts = (wide(part) for (part,) in pieces(tensor.detach()))
    return all(part.sum().isfinite() or part.isfinite().all() for part in parts)  # A sum is quicker, but can overflow.


def same(one: torch.Tensor, other: torch.Tensor) -> bool:
    if (one.shape, one.dtype, one.device) != (other.shape, other.dtype, other.device):
        return False
    return all(torch.equal(a, b) for a, b in pieces(_bits(one), _bits(other)))  # On a GPU it allocates.


def checksum(tensor: torch.Tensor) -> tuple[object, ...]:
    """The sum shows a change to a few elements, and the sample one to all, which a sum can hide."""
    bits = _bits(tensor)
    return version(tensor), int(bits.sum(dtype=bits.dtype)), sample(bits, 64).tolist()


def unshared(box: list[Any]) -> set[int]:
    """The ids of the tensors that only ``box``, a list of one value, leads to. No later call can write those.

    How many references that leaves depends on Python and torch, so they are held against fresh tensors.
    """
    if not hasattr(torch._C, "_storage_Use_Count"):  # CPU builds before torch 2.8.
        return set()
    fresh = mapped(functools.partial(_fresh_like, {}), box)
    ours, theirs = _holders(box), _holders(fresh)
    if len(ours) != len(theirs) or sys.getrefcount(box[0]) > sys.getrefcount(fresh[0]):
        return set()
    pairs = zip(ours.items(), theirs.values(), strict=True)
    return {key for (key, counts), alone in pairs if all(map(operator.le, counts, alone))}


def _fresh_like(bases: dict[int, torch.Tensor], leaf: Any) -> Any:
    """Those that share their memory are given stand-ins that do."""
    if not isinstance(leaf, torch.Tensor) or _plain(leaf) is None:
        return leaf
    with torch.inference_mode(False):
        base = bases.setdefault(leaf.untyped_storage().data_ptr(), torch.empty(1, device="cpu"))
        return base.view(-1) if leaf._is_view() else base.new_empty(0).set_(base.untyped_storage())


def _holders(value: Any) -> dict[int, tuple[int, int, int]]:
    """Of each tensor, of the one that it is a view of, and of its memory. Autograd holds memory only to read it."""
    found = {}
    for each in inputs.walk(value, lambda leaf: isinstance(leaf, torch.Tensor)):
        if _plain(each) is not None and each.untyped_storage().resizable():  # Otherwise it is NumPy's, or the like.
            of_memory = 0 if each.grad_fn else torch._C._storage_Use_Count(each.untyped_storage()._cdata)
            found[id(each)] = sys.getrefcount(each), sys.getrefcount(each._base) if each._is_view() else 0, of_memory
    return found


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    """So that NaN equals itself, and any dtype can be compared."""
    plain = tensor.detach().resolve_conj().resolve_neg()
    real = torch.view_as_real(plain) if plain.is_complex() else plain
    return real.view(_INTEGERS[real.element_size()])


def put_back(tensor: torch.Tensor, saved: torch.Tensor) -> None:
    """Unseen by autograd, so that a graph that was made before stays usable."""
    kept = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in tensor.stride())  # It may be expanded.
    with torch.inference_mode(tensor.is_inference()):
        tensor.data[kept].copy_(saved[kept])
