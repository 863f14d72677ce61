"""What users do with a config: make, read, write and replay it. Reading and writing need no torch."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import GpuperfError
from ..store import formats, reading, writing
from ..store.codec import from_json, to_json
from . import files
from .traffic import Traffic, dumps

if TYPE_CHECKING:
    import torch

    from .replay import TBEReplay
    from .requests import TBERequest


@dataclass(frozen=True, kw_only=True)
class TBEConfig(Traffic):
    """The shape of one embedding lookup's traffic: table sizes, batch sizes, bag lengths and the skew of the ids."""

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
        from .describe import describe

        layout = batch_size_per_feature_per_rank, embedding_specs, feature_table_map
        traffic, strays = describe(Batch(indices, offsets, rows, dims, count(per_sample_weights), *layout))
        if strays.found:
            raise GpuperfError(f"{strays.first}; in all, {strays.found} of the {strays.among} ids are")
        return cls(**vars(traffic))

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> TBEConfig:
        as_in_a_file = json.loads(json.dumps(to_json(data), default=repr))  # A schema takes no tuple for a list.
        return from_data(as_in_a_file, Path("the config"))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> TBEConfig:
        """Read a JSON or YAML file, as written by this package, by FBGEMM 1.3 to 1.9 or by hand."""
        return from_data(files.load(Path(path)), Path(path))

    def to_dict(self) -> dict[str, Any]:
        return dict(to_json(self))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write JSON, or YAML if the name ends in ``.yaml`` or ``.yml``."""
        import yaml

        from ..store import yaml_files

        if files.is_yaml(Path(path)):
            text = yaml.safe_dump(self.to_dict(), sort_keys=False, default_flow_style=None)
            yaml_files.parse(text.encode(), Path(path))  # It must be within the limits for reading.
        else:
            text = dumps(self)
        writing.write_text(Path(path), text)

    def requests(
        self, count: int = 1, *, seed: int = 0, device: torch.device | str = "cpu", ids: str = "fitted"
    ) -> list[TBERequest]:
        """Generate ``count`` different batches of this shape. The same seed gives the same batches.

        ``fitted`` ids follow the config's fit to the letter, as FBGEMM's do. The other kinds are those of ``replay``.
        """
        from . import requests

        return requests.requests(self, count, seed, device, ids)

    def module(
        self,
        device: torch.device | str = "cpu",
        *,
        backend: str = "auto",
        precision: str = "fp32",
        pooling: str = "sum",
    ) -> torch.nn.Module:
        """Build the tables, as a module that takes a request: ``module(**vars(request))``.

        ``backend`` is ``fbgemm``, ``torch``, or ``auto`` for FBGEMM where it can serve. A config does not say what
        ``precision`` (fp32, fp16, int8 or int4) and ``pooling`` (sum, mean or none) its lookup had.
        """
        from . import tables

        return tables.build(self, device, backend, precision, pooling)

    def replay(
        self,
        device: torch.device | str = "cpu",
        *,
        backward: bool = False,
        backend: str = "auto",
        precision: str = "fp32",
        pooling: str = "sum",
        ids: str = "auto",
        count: int = 16,
        seed: int = 0,
    ) -> TBEReplay:
        """A function to time. Each call looks up the next of ``count`` batches in the tables of ``module``.

        With ``backward`` it also updates their rows by SGD. ``ids`` is ``hashed`` where hot rows lie all over a
        table, and ``ranked`` where they are its first; ``auto`` goes by whether the features have the same hot ids.
        """
        from .replay import TBEReplay

        if backward and str(precision).startswith("int"):
            raise GpuperfError(f"{precision} tables are for inference, and have no backward pass")
        module = self.module(device, backend=backend, precision=precision, pooling=pooling)
        return TBEReplay(module, self.requests(count, seed=seed, device=device, ids=ids), backward)


def from_data(data: Any, path: Path) -> TBEConfig:
    formats.validate(data, "tbe-config", path)
    config = from_json(TBEConfig, _as_written_here(data))
    if not (config.batch_params.B or config.batch_params.Bs):
        raise reading.BadFile(f"{path} has a B of 0, and no Bs")
    lists = {name: getattr(config, name) for name in ("Es", "Ds", "indices_params_list", "feature_table_map")}
    for name, values in {**lists, "Bs": config.batch_params.Bs, "Ls": config.pooling_params.Ls}.items():
        if values is not None and len(values) != config.T:
            raise reading.BadFile(f"{path} has {len(values)} values in {name}, and T is {config.T}")
    for params in (config.indices_params, *(config.indices_params_list or ())):
        if sum(params.heavy_hitters) > 1.001:
            raise reading.BadFile(f"{path} has heavy_hitters that add up to {sum(params.heavy_hitters):g}, over 1")
    return config


def _as_written_here(data: dict[str, Any]) -> dict[str, Any]:
    """FBGEMM's loader checks few types. E, D and B may be means, and 1.4 and 1.5 write Bs and Ls at the top level."""
    batch, pooling = data["batch_params"], data["pooling_params"]
    return {
        **data,
        **{key: math.ceil(data[key]) for key in ("E", "D")},
        **{key: bool(data.get(key)) for key in ("mixed_dim", "weighted", "use_cpu")},
        "batch_params": {**batch, "B": math.ceil(batch["B"]), "Bs": batch.get("Bs") or data.get("Bs")},
        "pooling_params": {**pooling, "Ls": pooling.get("Ls") or data.get("Ls")},
        "embedding_specs": data.get("embedding_specs") and [spec[:2] for spec in data["embedding_specs"]],
    }
