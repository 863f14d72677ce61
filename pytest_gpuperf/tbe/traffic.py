"""The fields of FBGEMM's TBE data config. Their names and order are those of its JSON keys."""

import json
from dataclasses import dataclass

from ..store import limits
from ..store.codec import to_json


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
class Traffic:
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
        return self.Es or self._of_tables(0) or (self.E,) * self.T

    @property
    def dims(self) -> tuple[int, ...]:
        return self.Ds or self._of_tables(1) or (self.D,) * self.T

    def _of_tables(self, column: int) -> tuple[int, ...]:
        specs = self.embedding_specs or ()
        tables = self.feature_table_map or range(self.T)
        return tuple(specs[table][column] for table in tables) if max(tables) < len(specs) else ()


def has_variable_batches(traffic: Traffic) -> bool:
    return traffic.batch_params.sigma_B is not None or len(set(traffic.batch_params.Bs or ())) > 1


def dumps(traffic: Traffic) -> str:
    text = json.dumps(to_json(traffic), indent=2) + "\n"
    limits.TBE_JSON.check(text, f"a lookup of {traffic.T:,} features")
    return text
