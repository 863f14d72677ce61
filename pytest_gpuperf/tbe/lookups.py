"""The embedding modules that are understood, and reading a call's arguments as a batch. FBGEMM is never imported."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .batch import Batch, count


def is_bag(module: object) -> bool:
    return isinstance(module, torch.nn.EmbeddingBag)


def is_lookup(module: Any) -> bool:
    reader = _reader(module)
    return reader is not None and not (reader in (_read_quantised, _read_lengths) and _is_pruned_by_hash(module))


def read(module: Any, *args: Any, **kwargs: Any) -> Batch:
    reader = _reader(module)
    assert reader is not None
    return reader(module, *args, **kwargs)


def _reader(module: object) -> Callable[..., Batch] | None:
    names = (kind.__name__ for kind in type(module).__mro__)
    return _read_bag if is_bag(module) else next(filter(None, map(_TBES.get, names)), None)


def _read_bag(
    module: Any, input: Any, offsets: torch.Tensor | None = None, per_sample_weights: torch.Tensor | None = None
) -> Batch:
    if input.is_nested:
        indices, offsets = input.values(), input.offsets()
    elif offsets is None:
        indices = input.reshape(-1)
        offsets = torch.arange(len(input) + 1, dtype=input.dtype) * input.shape[-1]
    elif module.include_last_offset:
        indices = input[: int(offsets[-1])]
    else:
        indices = input
        offsets = torch.cat([offsets, offsets.new_tensor([input.numel()])])
    rows, dim = module.num_embeddings, module.embedding_dim
    weights = None if per_sample_weights is None else indices.numel()
    padding = None if module.padding_idx is None else module.padding_idx % rows
    return Batch(indices, offsets, [rows], [dim], weights, None, [(rows, dim)], [0], padding=padding)


def _read_tbe(
    specs: Sequence[Sequence[int]],
    table_map: Sequence[int],
    indices: torch.Tensor,
    offsets: torch.Tensor,
    per_sample_weights: torch.Tensor | None = None,
    feature_requires_grad: object = None,
    batch_size_per_feature_per_rank: Any = None,
    *others: Any,
    **named: Any,
) -> Batch:
    # A rank's share of a small table can have no rows, which a config cannot say.
    specs = [(max(1, spec[0]), spec[1]) for spec in specs]
    rows, dims = ([specs[table][column] for table in table_map] for column in (0, 1))
    offsets = offsets.to(indices.dtype)  # As its forward does.
    weights = count(per_sample_weights)
    return Batch(indices, offsets, rows, dims, weights, batch_size_per_feature_per_rank, specs, list(table_map))


def _read_training(module: Any, *args: Any, **kwargs: Any) -> Batch:
    return _read_tbe(module.embedding_specs, module.feature_table_map, *args, **kwargs)


def _read_dense(module: Any, *args: Any, **kwargs: Any) -> Batch:
    """It does not keep its map, but does keep the row at which each feature's table starts."""
    ends = list(itertools.accumulate(rows for rows, _ in module.embedding_specs))
    table_map = [min(bisect.bisect(ends, start), len(ends) - 1) for start in module.hash_size_cumsum.tolist()[:-1]]
    return _read_tbe(module.embedding_specs, table_map, *args, **kwargs)


def _read_quantised(module: Any, *args: Any, **kwargs: Any) -> Batch:
    specs = [spec[1:3] for spec in module.embedding_specs]
    if module.index_remappings_array.numel():  # The ids are those of the tables before they were pruned.
        for table, rows in zip(module.feature_table_map, module.original_rows_per_table.tolist(), strict=True):
            specs[table] = (rows, specs[table][1])
    return _read_tbe(specs, module.feature_table_map, *args, **kwargs)


def _read_lengths(module: Any, indices: torch.Tensor, lengths: torch.Tensor, *args: Any, **kwargs: Any) -> Batch:
    return _read_quantised(module, indices, torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]), *args, **kwargs)


def _is_pruned_by_hash(module: Any) -> bool:
    """Nothing then says how many rows the ids are for."""
    return module.index_remapping_hash_table_cpu is not None or bool(module.index_remapping_hash_table.numel())


_TBES: dict[str, Callable[..., Batch]] = {
    "SplitTableBatchedEmbeddingBagsCodegen": _read_training,
    "DenseTableBatchedEmbeddingBagsCodegen": _read_dense,
    "IntNBitTableBatchedEmbeddingBagsCodegen": _read_quantised,
    "IntNBitTableBatchedEmbeddingBagsCodegenWithLength": _read_lengths,  # TorchRec's.
}
