"""One lookup's inputs: as the caller gave them, copied, and checked."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import torch

from ..errors import GpuperfError
from .estimator import Ints


@dataclass(frozen=True, eq=False)
class Batch:
    """In FBGEMM's layout: bags feature by feature, and offsets that end with the number of indices."""

    indices: Any
    offsets: Any
    rows: Any
    dims: Any
    weights: int | None = None
    """How many per-sample weights there are. Their values play no part."""
    per_rank: Any = None
    embedding_specs: Any = None
    feature_table_map: Any = None
    is_combined: bool = False
    """Its ids are those of other batches."""
    padding: int | None = None
    """An id that is skipped, and so is no lookup."""

    def snapshot(self) -> Batch:
        """A copy on the CPU that nothing else can change."""
        return replace(self, **{spec.name: _plain(getattr(self, spec.name), np.array) for spec in fields(self)})

    def same_as(self, snapshot: Batch) -> bool:
        """Copies nothing that is on the CPU, which would push the benchmark's data out of the caches."""
        names = (spec.name for spec in fields(self))
        return all(_equal(_plain(getattr(self, name), np.asarray), getattr(snapshot, name)) for name in names)


def combined(bags: Sequence[tuple[Hashable, Batch]]) -> Batch:
    """One batch of a feature for each snapshot, each given with its table. FBGEMM wants a table's features together."""
    tables = list(dict(bags))
    ordered = sorted(bags, key=lambda bag: tables.index(bag[0]))
    parts = [_unpadded(part) for _, part in ordered]
    indices = np.concatenate([part.indices for part in parts])
    lengths = [np.diff(part.offsets) for part in parts]
    return Batch(
        indices,
        offsets=np.cumsum(np.concatenate([[0], *lengths]), dtype=indices.dtype),
        rows=[part.rows[0] for part in parts],
        dims=[part.dims[0] for part in parts],
        weights=indices.size if any(part.weights is not None for part in parts) else None,
        per_rank=[[len(each)] for each in lengths] if len(set(map(len, lengths))) > 1 else None,
        embedding_specs=[part.embedding_specs[0] for part in dict(bags).values()],
        feature_table_map=[tables.index(table) for table, _ in ordered],
        is_combined=True,
    )


def count(weights: Any) -> int | None:
    return None if weights is None else math.prod(np.shape(weights))


def _plain(value: Any, array: Callable[[Any], Any]) -> Any:
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu()
        return array((value.float() if value.is_floating_point() else value).numpy())
    if isinstance(value, np.ndarray):
        return array(value)
    return [_plain(item, array) for item in value] if isinstance(value, (list, tuple)) else value


def _equal(left: Any, right: Any) -> bool:
    if isinstance(left, np.ndarray) or isinstance(right, np.ndarray):
        return type(left) is type(right) and left.dtype == right.dtype and np.array_equal(left, right)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    return bool(left == right)


def checked(given: Batch) -> Batch:
    """With arrays for the indices and offsets, tuples for the rest, and no padding."""
    batch = replace(
        given,
        indices=_array("indices", given.indices),
        offsets=_array("offsets", given.offsets),
        rows=_whole("rows", given.rows, least=1),
        dims=_whole("dims", given.dims, least=1),
        per_rank=_table("batch_size_per_feature_per_rank", given.per_rank, least=0),
        embedding_specs=_table("embedding_specs", given.embedding_specs, least=1, width=2),
    )
    if not batch.rows or len(batch.rows) != len(batch.dims):
        problem = f"rows has {len(batch.rows)} values and dims {len(batch.dims)}"
        raise GpuperfError(f"{problem}; give one of each for every feature")
    _check_offsets(batch.offsets, batch.indices.size)
    if batch.weights not in (None, batch.indices.size):
        raise GpuperfError(f"there are {batch.weights} per_sample_weights for {batch.indices.size} indices")
    batch = _unpadded(batch)
    return batch if batch.feature_table_map is None else replace(batch, feature_table_map=_table_map(batch))


def _unpadded(batch: Batch) -> Batch:
    """Its indices and offsets must be arrays. A bag of nothing but padding stays, and is empty."""
    if batch.padding is None:
        return batch
    kept = np.flatnonzero(batch.indices != batch.padding)
    offsets = np.searchsorted(kept, batch.offsets).astype(batch.offsets.dtype)
    weights = None if batch.weights is None else kept.size
    return replace(batch, indices=batch.indices[kept], offsets=offsets, weights=weights, padding=None)


def _table_map(batch: Batch) -> tuple[int, ...]:
    tables = _whole("feature_table_map", batch.feature_table_map, least=0)
    specs = batch.embedding_specs
    if len(tables) != len(batch.rows) or (specs and max(tables) >= len(specs)):
        raise GpuperfError(f"feature_table_map must name one of the tables for each of the {len(batch.rows)} features")
    for feature, table in enumerate(tables):
        if specs and specs[table] != (batch.rows[feature], batch.dims[feature]):
            problem = f"feature {feature} has other rows or dims than its table"
            raise GpuperfError(f"{problem} in embedding_specs, {specs[table]}")
    return tables


def _array(name: str, value: Any) -> Ints:
    if isinstance(value, torch.Tensor):
        if value.dtype not in (torch.int32, torch.int64):
            raise GpuperfError(f"{name} must be int32 or int64, not {value.dtype}")
        value = value.detach().cpu().numpy()
    try:
        array = np.asarray(value, dtype=np.int64 if isinstance(value, list) and not value else None)
    except ValueError:
        raise GpuperfError(f"{name} must be a flat list of whole numbers") from None
    if array.dtype not in (np.int32, np.int64):
        raise GpuperfError(f"{name} must be int32 or int64, not {array.dtype}")
    if array.ndim != 1:
        raise GpuperfError(f"{name} must have one dimension, not the shape {list(array.shape)}")
    return array


def _whole(name: str, values: Any, least: int) -> tuple[int, ...]:
    values = values.tolist() if hasattr(values, "tolist") else values
    try:
        numbers = tuple(map(operator.index, values if isinstance(values, Iterable) else [values]))
    except TypeError:
        raise GpuperfError(f"{name} must be a list of whole numbers") from None
    if numbers and min(numbers) < least:
        raise GpuperfError(f"{name} has {min(numbers)}, and each must be {least} or more")
    return numbers


def _table(name: str, rows: Any, least: int, width: int | None = None) -> tuple[tuple[int, ...], ...] | None:
    try:
        return None if rows is None else tuple(_whole(name, row[:width], least) for row in rows) or None
    except (TypeError, IndexError):
        raise GpuperfError(f"{name} must be a list of lists") from None


def _check_offsets(offsets: Ints, total: int) -> None:
    if offsets.size < 2:
        raise GpuperfError("offsets must hold the start of at least one bag, and then the number of indices")
    if offsets[0] != 0:
        raise GpuperfError(f"offsets must start at 0, not {offsets[0]}")
    if (falls := np.flatnonzero(offsets[1:] < offsets[:-1])).size:
        at = falls[0] + 1
        raise GpuperfError(f"offsets must not decrease, and offsets[{at}] is {offsets[at]} after {offsets[at - 1]}")
    if offsets[-1] != total:
        raise GpuperfError(f"offsets end at {offsets[-1]}, and must end with the number of indices, {total}")


def batch_sizes(batch: Batch) -> tuple[int, ...]:
    """Each feature's number of bags."""
    bags = batch.offsets.size - 1
    features = len(batch.rows)
    if batch.per_rank is None:
        if bags % features:
            problem = f"offsets describe {bags} bags, which {features} features cannot share equally"
            raise GpuperfError(f"{problem}; for unequal shares give batch_size_per_feature_per_rank")
        return (bags // features,) * features
    if len(batch.per_rank) != features or len(set(map(len, batch.per_rank))) != 1:
        raise GpuperfError(f"batch_size_per_feature_per_rank needs {features} lists, one a feature, of equal length")
    sizes = tuple(map(sum, batch.per_rank))
    if sum(sizes) != bags:
        raise GpuperfError(f"batch_size_per_feature_per_rank adds up to {sum(sizes)} bags, and offsets describe {bags}")
    return sizes
