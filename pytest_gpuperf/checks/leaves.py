"""Any nested value as named tensors and text, which is all that a comparison has to know."""

import contextlib
import enum
import numbers
from collections.abc import Collection, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from ..timing import containers, inputs, tensors
from . import state

Leaf = torch.Tensor | str
MAX_DEPTH = 32
MISSING = "missing"


def of_state(
    name: str, value: Any, known: Collection[int] = (), above: tuple[int, ...] = ()
) -> Iterator[tuple[str, Any]]:
    """All that a function's input holds, short of what is ``known`` by its id. Tensors are not read."""
    if id(value) in known:
        return
    parts = {} if len(above) == state.MAX_DEPTH or state.is_wide(value) else containers.parts(value)
    if not parts or _is_numbers(value):
        yield name, value
        return
    for step, each in parts.items():
        if id(each) not in above:
            yield from of_state(name + step, each, known, (*above, id(value)))


def of_result(name: str, value: Any, known: Collection[int], above: tuple[int, ...] = ()) -> Iterator[tuple[str, Any]]:
    """All that a function has returned, however much that is."""
    if id(value) in known:
        return
    parts = {} if _is_numbers(value) or len(above) == MAX_DEPTH else _parts_of_result(value)
    if not parts:
        yield name, value
    elif id(value) not in above:
        for step, each in parts.items():
            yield from of_result(name + step, each, known, (*above, id(value)))


def _parts_of_result(value: Any) -> dict[str, Any]:
    if not isinstance(value, torch.Tensor):
        return {} if hasattr(type(value), "__dlpack__") else dict(containers.parts(value))
    if value.is_nested:
        return dict(containers.parts(value.unbind()))
    if hasattr(value, "to_local"):
        return {"": value.to_local()}
    if is_traceable_wrapper_subclass(value):
        return {f".{name}": getattr(value, name) for name in value.__tensor_flatten__()[0]}
    return {}


def _is_numbers(value: Any) -> bool:
    return type(value) is list and bool(value) and all(type(each) in (int, float, bool) for each in value)


def plain(value: Any) -> Leaf:
    """A tensor that shares its memory, if it has any, or else text."""
    if issubclass(type(value), torch.Tensor):
        return _of_tensor(value)
    with contextlib.suppress(TypeError, ValueError, RuntimeError, OverflowError, BufferError):
        if hasattr(type(value), "__array_interface__"):
            return (tensors.of(value) or [torch.as_tensor(value.copy(), device="cpu")])[0]
        if hasattr(type(value), "__dlpack__"):
            return torch.utils.dlpack.from_dlpack(value)
        if issubclass(type(value), numbers.Number) or _is_numbers(value):
            return torch.tensor(value, dtype=torch.float32 if type(value) is float else None, device="cpu")
    return _text(value)


def _of_tensor(tensor: torch.Tensor) -> Leaf:
    """A sparse one stays so, since its dense form may not fit."""
    if tensor.is_nested or torch.nn.parameter.is_lazy(tensor) or is_traceable_wrapper_subclass(tensor):
        return type(tensor).__name__
    if tensor.is_meta:  # Its shape is all the value that it has.
        return f"[a {inputs.label(tensor)} on the meta device]"
    tensor = tensor.detach()
    if tensor.is_quantized:
        return tensor.dequantize()
    if tensor.is_mkldnn:
        return tensor.to_dense()
    if tensor.layout != torch.strided:
        return torch.Tensor.coalesce(tensor.to_sparse_coo())
    if tensor.numel() and not tensors.is_alive(tensor):
        return "freed"
    return tensors.unpacked(tensor.as_subclass(torch.Tensor))


def _text(value: Any) -> str:
    kind = type(value)
    if id(value) == id(MISSING):
        return MISSING
    if issubclass(kind, (set, frozenset)):
        return "{" + ", ".join(sorted(map(repr, value))) + "}"
    if issubclass(kind, (list, tuple, dict)):
        return repr(value) if len(value) and not state.tensors_in(value) else f"{len(value)} items"
    has_a_value = kind.__eq__ is not object.__eq__ and not (containers.is_record(value) or callable(value))  # type: ignore[comparison-overlap]
    return repr(value) if value is None or has_a_value or issubclass(kind, (enum.Enum, torch.dtype)) else kind.__name__


def copied(leaf: Leaf) -> Leaf:
    return leaf if isinstance(leaf, str) else leaf.clone()


def same(one: Leaf, other: Leaf) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        return type(one) is type(other) and one == other
    if one.is_sparse and other.is_sparse:
        return tensors.same(one.indices(), other.indices()) and tensors.same(one.values(), other.values())
    return one.layout == other.layout and tensors.same(one, other)
