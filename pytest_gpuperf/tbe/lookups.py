"""Finding the embedding modules in a model, and reading a call's arguments as a batch. FBGEMM is never imported."""

from collections.abc import Iterator
from typing import Any

import torch

from ..errors import GpuperfError
from .batch import Batch, count


def _is_tbe(module: object) -> bool:
    return any(kind.__name__ == "SplitTableBatchedEmbeddingBagsCodegen" for kind in type(module).__mro__)


def is_lookup(module: object) -> bool:
    return isinstance(module, torch.nn.EmbeddingBag) or _is_tbe(module)


def find(model: torch.nn.Module) -> Iterator[tuple[str, torch.nn.Module]]:
    return ((path, module) for path, module in model.named_modules() if is_lookup(module))


def require(model: object) -> list[tuple[str, torch.nn.Module]]:
    if not (found := list(find(model)) if isinstance(model, torch.nn.Module) else []):
        kinds = "nn.EmbeddingBag or SplitTableBatchedEmbeddingBagsCodegen"
        raise GpuperfError(f"{type(model).__name__} holds no {kinds} to watch; for a custom kernel call report()")
    return found


def read(module: Any, *args: Any, **kwargs: Any) -> Batch:
    return (_read_tbe if _is_tbe(module) else _read_bag)(module, *args, **kwargs)


def _read_tbe(
    module: Any,
    indices: torch.Tensor,
    offsets: torch.Tensor,
    per_sample_weights: torch.Tensor | None = None,
    feature_requires_grad: object = None,
    batch_size_per_feature_per_rank: Any = None,
    *others: Any,
    **named: Any,
) -> Batch:
    specs, tables = [tuple(spec[:2]) for spec in module.embedding_specs], list(module.feature_table_map)
    rows, dims = ([specs[table][column] for table in tables] for column in (0, 1))
    offsets = offsets.to(indices.dtype)  # As its forward does.
    weights = count(per_sample_weights)
    return Batch(indices, offsets, rows, dims, weights, batch_size_per_feature_per_rank, specs, tables)


def _read_bag(
    module: Any, input: Any, offsets: torch.Tensor | None = None, per_sample_weights: torch.Tensor | None = None
) -> Batch:
    if input.is_nested:
        indices, offsets = input.values(), input.offsets()
    elif offsets is None:
        indices, offsets = input.reshape(-1), torch.arange(len(input) + 1, dtype=input.dtype) * input.shape[-1]
    elif module.include_last_offset:
        indices = input[: int(offsets[-1])]
    else:
        indices, offsets = input, torch.cat([offsets, offsets.new_tensor([input.numel()])])
    rows, dim = module.num_embeddings, module.embedding_dim
    weights = None if per_sample_weights is None else indices.numel()
    return Batch(indices, offsets, [rows], [dim], weights, None, [(rows, dim)], [0])
