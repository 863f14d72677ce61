"""What one of torch's operators does, from its name and its operands."""

import functools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils import flop_counter

from ..provenance import environment

_NAMES = {"_to_copy": "to", "_local_scalar_dense": "item", "lift_fresh": "tensor"}
_TORCHS_OWN = ("aten", "prim", "prims", "inductor", "c10d", "_c10d_functional")
_FREE = re.compile(r"detach|alias|record_stream|(sym|is)_(?!nonzero).*|size|stride|dim|numel|storage_offset")
_ONLY_ALLOCATES = re.compile(r"(new_)?empty.*|unsafe_view|reshape_alias|resize_|set_|unsafe_split.*")
_IGNORES_FIRST = re.compile(r".*_like|new_.*|lift_fresh|(copy|fill|zero|uniform|normal|bernoulli|random|exponential)_")
_PICKS_FROM_FIRST = re.compile(r"embedding|(unsafe_)?index|index_select|gather|take|nll_loss(2d)?_forward")
_PUTS_IN_FIRST = re.compile(r"index_(put|put_impl|add|copy|fill|reduce)_|scatter(_add|_reduce)?_|put_")
_SLOW = {
    r"(a?(sin|cos|tan)h?|atan2|exp|exp2|expm1|log|log2|log10|log1p|erf|erfc|erfinv|lgamma|digamma|sigmoid)_?": 1,
    r"(remainder|fmod|floor_divide|cumsum|cumprod|index|gather)_?": 1,
    r"(gelu|silu|mish|elu|softplus|log_sigmoid|(log_|safe_)?softmax|logsumexp|var|std|(layer|group|batch)_norm).*": 1,
    r"(max|min)\.dim\w*|argmax|argmin|aminmax|topk|cummax|cummin": 2,
    r"where|masked_fill_?|.*(upsample|fft|im2col|col2im|reflection_pad|replication_pad).*": 2,
    r".*(pool|grid_sampler).*": 4,
    r"(normal|uniform|bernoulli|random|exponential|rand|randn|randint|dropout|lift_fresh)(_like|_)?": 8,
}
"""How many slow elements each element is."""
_SORTS = re.compile(r"sort|unique.*|(nan)?median|kthvalue|randperm|multinomial")
_WITH_WEIGHTS = re.compile(r".*(rnn|lstm|transformer_encoder|multi_head_attention).*")
_ARITHMETIC = re.compile(r"attention|mm$|conv|rnn|lstm|transformer|fft|linalg_(?!vector_norm|check|cross)|cdist")
_QUICK_POWERS = (0, 1, 2, 3, -1, -2, 0.5, -0.5)
_MASKS = (torch.bool, torch.uint8)


class Cost(NamedTuple):
    counts: dict[str, int]
    read: list[torch.Tensor]
    written: list[torch.Tensor]
    made: list[torch.Tensor]
    """Those of ``written`` that have memory of their own."""
    largest: torch.Tensor | None = None
    waits_for: torch.Tensor | None = None
    """A tensor whose values the host needs before it can go on."""


class Operator:
    """All that is known of one before it is called. A higher-order one, such as FlexAttention, has no schema."""

    def __init__(self, overload: Any) -> None:
        packet = getattr(overload, "overloadpacket", overload)
        arguments = overload._schema.arguments if packet is not overload else []
        tags = set(getattr(overload, "tags", ()))
        name = packet.__name__.lstrip("_").removeprefix("native_")
        self.name = _shown(overload.namespace, packet.__name__, name)
        self.is_free = overload.namespace == "profiler" or bool(_FREE.fullmatch(name))
        self.allocates = bool(_ONLY_ALLOCATES.fullmatch(name))
        self._is_from_python = name == "lift_fresh"
        is_view = getattr(overload, "is_view", False) and not self._is_from_python
        self.is_view = self.allocates or is_view or torch.Tag.inplace_view in tags
        self._bare = name
        self._formula = flop_counter.flop_registry.get(packet)
        self._ignores_first = bool(_IGNORES_FIRST.fullmatch(name))
        self._picks = bool(_PICKS_FROM_FIRST.fullmatch(name))
        self._puts = bool(_PUTS_IN_FIRST.fullmatch(name))
        plain = overload.__name__ if name in ("max", "min") else name.removeprefix("foreach_")  # Indices are slow.
        self._slowness = next((each for pattern, each in _SLOW.items() if re.fullmatch(pattern, plain)), 0)
        self._sorts = bool(_SORTS.fullmatch(name))
        self._is_attention = name.startswith("scaled_dot_product")
        self._places = {each.name: place for place, each in enumerate(arguments)}
        self._outs = {each.name for each in arguments if each.is_out}
        self._changed = [each.name for each in arguments if each.alias_info and each.alias_info.is_write]
        self._weights = [name for name in self._places if "weight" in name] if _WITH_WEIGHTS.fullmatch(name) else []
        reads_back = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        self._waits = not reads_back.isdisjoint(tags) or name == "linalg_check_errors"
        is_known = arguments and (self._formula or self._is_attention or self.is_free or self.is_view)
        self.is_opaque = not is_known and (overload.namespace not in _TORCHS_OWN or bool(_ARITHMETIC.search(name)))
        """It may do arithmetic for which there is no formula."""

    def cost(self, args: Sequence[Any], kwargs: Mapping[str, Any], out: Any) -> Cost:
        read = tensors_in([*args, *(value for name, value in kwargs.items() if name not in self._outs)])
        if self._ignores_first:
            read = read[1:]
        changed = tensors_in(self._given(name, args, kwargs) for name in self._changed)
        made = [each for each in tensors_in([out]) if not any(each is one for one in changed)]
        written = made + changed
        if not (written or read):
            return Cost({"operators": 1}, read, written, made)
        largest = max(written + read, key=torch.Tensor.numel)
        is_a_loop = largest.is_cpu and self._bare.startswith("foreach")  # Only a GPU takes the tensors together.
        counts = {"operators": len(written) if is_a_loop else 1, "bytes": self._bytes(read, written)}
        if flops := self._flops(args, kwargs, out, read):
            counts[self._kind_of_flops(read[0])] = flops
        if self._formula and "conv" in self._bare:
            counts["convolutions"] = 1
        if slow := self._slow_elements(args, kwargs, read, written, largest):
            counts["slow_elements"] = slow
        waits_for = read[0] if read and self._needs_values(args, kwargs) else None
        if self._is_copy_between_devices(read, written):
            counts |= {"copies": 1, "copied_bytes": size(written[0])}
            if not self._given("non_blocking", args, kwargs):
                waits_for = read[0] if written[0].is_cpu else written[0]
        return Cost(counts, read, written, made, largest, waits_for)

    def _given(self, name: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        place = self._places.get(name, len(args))
        return args[place] if place < len(args) else kwargs.get(name)

    def _is_copy_between_devices(self, read: list[torch.Tensor], written: list[torch.Tensor]) -> bool:
        """``torch.tensor(data, device=...)`` shows only its result."""
        if self._is_from_python:
            return not written[0].is_cpu
        return self._bare in ("to_copy", "copy_") and bool(read) and read[0].device != written[0].device

    def _bytes(self, read: list[torch.Tensor], written: list[torch.Tensor]) -> int:
        """An operator that looks rows up, or puts some in place, leaves the rest of the table alone."""
        if self._picks:
            return sum(map(size, read[1:])) + 2 * sum(map(size, written))
        if self._puts:
            return 2 * sum(map(size, read[1:]))
        if self._bare in ("embedding_bag", "embedding_bag_forward_only"):
            table, indices = read[:2]
            return indices.numel() * table.shape[1] * table.element_size() + sum(map(size, [*read[1:], written[0]]))
        return sum(map(size, read)) + sum(map(size, written))

    def _flops(self, args: Sequence[Any], kwargs: Mapping[str, Any], out: Any, read: list[torch.Tensor]) -> int:
        has_any = self._formula or self._is_attention or self._weights or self._bare in ("mv", "addmv", "dot")
        if not (has_any and read and all(map(_is_plain, read))):
            return 0
        if self._is_attention:
            products = 5 if self.name.endswith("backward") else 2
            return 2 * products * self._scores(args, kwargs) * read[0].shape[-1]
        if self._formula:
            return int(self._formula(*args, **kwargs, out_val=out))
        if self._weights:  # An estimate: each row of the input meets each matrix once.
            weights = tensors_in(self._given(name, args, kwargs) for name in self._weights)
            return 2 * math.prod(read[0].shape[:-1]) * sum(each.numel() for each in weights if each.dim() == 2)
        return 2 * max(each.numel() for each in read)

    def _scores(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> int:
        """Of attention. torch has no formula for the CPU's kernel."""
        query, key = (self._given(name, args, kwargs) for name in ("query", "key"))
        scores = math.prod(query.shape[:-1]) * key.shape[-2] if _is_plain(query) else 0
        return int(scores // 2 if self._given("is_causal", args, kwargs) else scores)

    def _kind_of_flops(self, operand: torch.Tensor) -> str:
        if operand.itemsize != 4:
            return "half_flops" if operand.itemsize < 4 else "double_flops"
        if "conv" in self._bare:
            return "flops" if operand.is_cuda and not _allows_tf32("cudnn.allow_tf32") else "conv_flops"
        is_tf32 = operand.is_cuda and not self._is_attention and _allows_tf32("float32_matmul_precision")
        return "tf32_flops" if is_tf32 else "flops"

    def _slow_elements(
        self,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        read: list[torch.Tensor],
        written: list[torch.Tensor],
        largest: torch.Tensor,
    ) -> int:
        if self._is_attention:
            return self._scores(args, kwargs)
        if self._sorts:
            return largest.numel() * largest.numel().bit_length()
        if self._slowness and (self._picks or self._bare.startswith("foreach")):
            return self._slowness * sum(each.numel() for each in written)
        if self._slowness:
            return self._slowness * largest.numel()
        if self._bare in ("pow", "pow_") and (torch.is_tensor(args[1]) or args[1] not in _QUICK_POWERS):
            return 4 * largest.numel()
        if self._formula or not written:  # A library reads matrices either way round.
            return 0
        return sum(each.numel() for each in read if _is_transposed(each, written[0]))

    def _needs_values(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
        if self._bare.startswith("index_put"):  # One number under a mask is a fill.
            return _has_mask(args[1]) and args[2].numel() > 1
        if self._bare == "index":
            return _has_mask(args[1])
        return self._waits and kwargs.get("output_size") is None


of = functools.cache(Operator)


def _shown(namespace: str, full: str, bare: str) -> str:
    """Attention has one name whichever back end runs it, so that cards do not differ."""
    if bare.startswith("scaled_dot_product"):
        return "scaled_dot_product_attention" + ("_backward" if bare.endswith("backward") else "")
    return _NAMES.get(full, bare) if namespace in ("aten", "higher_order") else f"{namespace}::{full}"


def _allows_tf32(flag: str) -> bool:
    return environment.flag(flag) not in (False, "highest")


def _is_plain(tensor: torch.Tensor) -> bool:
    return tensor.layout == torch.strided and not tensor.is_nested


def _has_mask(indices: Iterable[torch.Tensor | None]) -> bool:
    return any(each is not None and each.dtype in _MASKS for each in indices)


def _is_transposed(read: torch.Tensor, written: torch.Tensor) -> bool:
    """Whether it is read across its rows in order to write along the other's."""
    if not (_is_plain(read) and _is_plain(written)) or read.shape != written.shape or read.stride() == written.stride():
        return False
    steps = zip(read.shape, read.stride(), written.stride(), strict=True)
    return any(length > 1 and theirs == 1 and ours > 1 for length, ours, theirs in steps)


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    found = []
    for value in values:
        if isinstance(value, torch.Tensor):
            found.append(value)
        elif isinstance(value, (list, tuple)):
            found += tensors_in(value)
    return found


def size(tensor: torch.Tensor) -> int:
    """The bytes that it has, without those that a broadcast only repeats."""
    if tensor.layout in (torch.sparse_coo, torch.sparse_csr, torch.sparse_csc):
        return tensor._nnz() * (tensor.itemsize + 8)
    if tensor.layout != torch.strided or tensor.is_nested or 0 not in (steps := tensor.stride()):
        return tensor.numel() * tensor.itemsize
    return math.prod(length for length, step in zip(tensor.shape, steps, strict=True) if step) * tensor.itemsize
