"""One lookup's inputs: as the caller gave them, and checked."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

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

    def snapshot(self) -> Batch:
        """A copy on the CPU that nothing else can change."""
        return replace(self, **{spec.name: _plain(getattr(self, spec.name), np.array) for spec in fields(self)})

    def same_as(self, snapshot: Batch) -> bool:
        """Copies nothing that is on the CPU, which would push the benchmark's data out of the caches."""
        names = (spec.name for spec in fields(self))
        return all(_equal(_plain(getattr(self, name), np.asarray), getattr(snapshot, name)) for name in names)

    @property
    def nbytes(self) -> int:
        return sum(getattr(value, "nbytes", 0) for value in (self.indices, self.offsets))


def combined(bags: Sequence[tuple[Hashable, Batch]]) -> Batch:
    """One batch of a feature for each snapshot, each given with its table. FBGEMM wants a table's features together."""
    places = {table: place for place, table in enumerate(dict(bags))}
    table_map, parts = zip(*sorted(((places[table], part) for table, part in bags), key=lambda p: p[0]), strict=True)
    indices = np.concatenate([part.indices for part in parts])
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(part.offsets) for part in parts)]), dtype=indices.dtype)
    rows, dims = [part.rows[0] for part in parts], [part.dims[0] for part in parts]
    weights = indices.size if any(part.weights is not None for part in parts) else None
    sizes = [len(part.offsets) - 1 for part in parts]
    per_rank = [[size] for size in sizes] if len(set(sizes)) > 1 else None
    specs = [part.embedding_specs[0] for part in dict(bags).values()]
    return Batch(indices, offsets, rows, dims, weights, per_rank, specs, table_map, is_combined=True)


def count(weights: Any) -> int | None:
    return None if weights is None else weights.numel() if isinstance(weights, torch.Tensor) else int(np.size(weights))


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


class Checked(NamedTuple):
    indices: Ints
    offsets: Ints
    rows: tuple[int, ...]
    dims: tuple[int, ...]
    sizes: tuple[int, ...]
    """Each feature's number of bags."""
    per_rank: tuple[tuple[int, ...], ...] | None
    embedding_specs: tuple[tuple[int, ...], ...] | None
    feature_table_map: tuple[int, ...] | None
    weighted: bool
    strays: int = 0
    """How many ids were out of range. In ``indices`` they are 0, which is the row that FBGEMM then reads."""
    first_stray: str = ""

    def features(self) -> Iterator[Ints]:
        edges = self.offsets[np.cumsum([0, *self.sizes])]
        return (self.indices[start:end] for start, end in itertools.pairwise(edges))


def check(batch: Batch) -> Checked:
    indices, offsets = _array("indices", batch.indices), _array("offsets", batch.offsets)
    rows, dims = _whole("rows", batch.rows, least=1), _whole("dims", batch.dims, least=1)
    if not rows or len(rows) != len(dims):
        raise GpuperfError(f"rows has {len(rows)} values and dims {len(dims)}; give one of each for every feature")
    _check_offsets(offsets, indices.size)
    if batch.weights not in (None, indices.size):
        raise GpuperfError(f"there are {batch.weights} per_sample_weights for {indices.size} indices")
    per_rank = _table("batch_size_per_feature_per_rank", batch.per_rank, least=0)
    specs = _table("embedding_specs", batch.embedding_specs, least=1, width=2)
    table_map = None if batch.feature_table_map is None else _whole("feature_table_map", batch.feature_table_map, 0)
    sizes = _sizes(offsets.size - 1, len(rows), per_rank)
    checked = Checked(indices, offsets, rows, dims, sizes, per_rank, specs, table_map, batch.weights is not None)
    if table_map is not None and (len(table_map) != len(rows) or (specs and max(table_map) >= len(specs))):
        raise GpuperfError(f"feature_table_map must name one of the tables for each of the {len(rows)} features")
    for feature, table in enumerate(table_map or ()) if specs else ():
        if specs and specs[table] != (rows[feature], dims[feature]):
            spec = specs[table]
            raise GpuperfError(f"feature {feature} has other rows or dims than its table in embedding_specs, {spec}")
    return _in_range(checked)


def _in_range(checked: Checked) -> Checked:
    features, strays, first = list(checked.features()), 0, ""
    for feature, (ids, limit) in enumerate(zip(features, checked.rows, strict=True)):
        if ids.size and not 0 <= int(ids.min()) <= int(ids.max()) < limit:
            bad = (ids < 0) | (ids.astype(np.int64) >= limit)
            features[feature], strays = np.where(bad, 0, ids), strays + int(bad.sum())
            first = first or f"feature {feature} has the id {ids[bad][0]}, which is out of range for its {limit} rows"
    return checked._replace(indices=np.concatenate(features), strays=strays, first_stray=first) if strays else checked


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


def _sizes(bags: int, features: int, per_rank: tuple[tuple[int, ...], ...] | None) -> tuple[int, ...]:
    if per_rank is None:
        if bags % features:
            problem = f"offsets describe {bags} bags, which {features} features cannot share equally"
            raise GpuperfError(f"{problem}; for unequal shares give batch_size_per_feature_per_rank")
        return (bags // features,) * features
    if len(per_rank) != features or len(set(map(len, per_rank))) != 1:
        raise GpuperfError(f"batch_size_per_feature_per_rank needs {features} lists, one a feature, of equal length")
    if sum(sizes := tuple(map(sum, per_rank))) != bags:
        raise GpuperfError(f"batch_size_per_feature_per_rank adds up to {sum(sizes)} bags, and offsets describe {bags}")
    return sizes
