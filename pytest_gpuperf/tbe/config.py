"""FBGEMM's TBE data config. The field names are its JSON keys."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..store import formats, reading, writing
from ..store.codec import from_json, to_json

if TYPE_CHECKING:
    import torch

    from .batch import Batch
    from .replay import TBERequest


@dataclass(frozen=True, kw_only=True)
class BatchParams:
    B: int
    sigma_B: int | None = None
    vbe_distribution: str | None = "normal"
    vbe_num_ranks: int | None = None
    Bs: tuple[int, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class IndicesParams:
    heavy_hitters: tuple[float, ...]
    zipf_q: float
    zipf_s: float
    index_dtype: str
    offset_dtype: str


@dataclass(frozen=True, kw_only=True)
class PoolingParams:
    L: int
    sigma_L: int | None = None
    length_distribution: str | None = "normal"
    Ls: tuple[float, ...] | None = None


@dataclass(frozen=True, kw_only=True)
class TBEConfig:
    """The shape of one embedding lookup's traffic: table sizes, batch sizes, bag lengths and the skew of the ids."""

    T: int
    E: int
    D: int
    mixed_dim: bool
    weighted: bool
    batch_params: BatchParams
    indices_params: IndicesParams
    pooling_params: PoolingParams
    use_cpu: bool = False
    Es: tuple[int, ...] | None = None
    Ds: tuple[int, ...] | None = None
    max_indices: int | None = None
    embedding_specs: tuple[tuple[int, ...], ...] | None = None
    feature_table_map: tuple[int, ...] | None = None
    indices_params_list: tuple[IndicesParams, ...] | None = None

    @property
    def rows(self) -> tuple[int, ...]:
        """Each feature's number of rows, also where the file has only the common ``E``."""
        return self.Es or (self.E,) * self.T

    @property
    def dims(self) -> tuple[int, ...]:
        return self.Ds or (self.D,) * self.T

    @classmethod
    def from_batch(
        cls,
        indices: Any,
        offsets: Any,
        rows: Sequence[int] | Any,
        dims: Sequence[int] | Any,
        per_sample_weights: Any = None,
        batch_size_per_feature_per_rank: Sequence[Sequence[int]] | None = None,
        *,
        embedding_specs: Sequence[Sequence[Any]] | None = None,
        feature_table_map: Sequence[int] | None = None,
    ) -> TBEConfig:
        """Describe a batch, given as tensors, arrays or lists.

        Bags lie feature by feature, and ``offsets`` ends with the number of indices. ``rows`` and ``dims`` have one
        value a feature. For shared tables add ``embedding_specs``, (rows, dim) for each table, and the features' map.
        """
        from .batch import Batch, count

        weights, per_rank = count(per_sample_weights), batch_size_per_feature_per_rank
        return of_batch(Batch(indices, offsets, rows, dims, weights, per_rank, embedding_specs, feature_table_map))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> TBEConfig:
        return from_data(to_json(data), Path("the config"))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> TBEConfig:
        """Read a file written by this package, or by FBGEMM 1.3 to 1.9."""
        return from_data(reading.load(Path(path)), Path(path))

    def to_dict(self) -> dict[str, Any]:
        return dict(to_json(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        writing.write_text(Path(path), dumps(self))

    def requests(self, count: int = 1, *, seed: int = 0, device: torch.device | str = "cpu") -> list[TBERequest]:
        """Generate ``count`` different batches of this shape. The same seed gives the same batches."""
        from . import replay

        return replay.requests(self, count, seed, device)


def of_batch(batch: Batch) -> TBEConfig:
    from .describe import describe

    return from_json(TBEConfig, describe(batch))


def dumps(config: TBEConfig) -> str:
    return json.dumps(config.to_dict(), indent=2) + "\n"


def from_data(data: Any, path: Path) -> TBEConfig:
    formats.validate(data, "tbe-config", path)
    # FBGEMM 1.4 and 1.5 write Bs and Ls at the top level, and every version may write E and D as floats.
    data = {**data, "T": int(data["T"]), "E": int(data["E"]), "D": int(data["D"])}
    for group, key in (("batch_params", "Bs"), ("pooling_params", "Ls")):
        data[group] = {**data[group], key: data[group].get(key) or data.get(key)}
    config = from_json(TBEConfig, data)
    lists = {name: getattr(config, name) for name in ("Es", "Ds", "indices_params_list", "feature_table_map")}
    for name, values in {**lists, "Bs": config.batch_params.Bs, "Ls": config.pooling_params.Ls}.items():
        if values is not None and len(values) != config.T:
            raise reading.BadFile(f"{path} has {len(values)} values in {name}, and T is {config.T}")
    for params in (config.indices_params, *(config.indices_params_list or ())):
        if sum(params.heavy_hitters) > 1.001:
            raise reading.BadFile(f"{path} has heavy_hitters that add up to {sum(params.heavy_hitters):g}, over 1")
    return config
