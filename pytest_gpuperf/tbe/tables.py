"""Building a config's tables, as a module that takes the arguments of FBGEMM's ``forward``."""

import importlib.util
import itertools
import warnings
from typing import Any, NamedTuple

import torch

from ..errors import GpuperfError, first_line
from . import memory, options
from .requests import TBERequest
from .traffic import Traffic, has_variable_batches

BITS = {"fp32": 32, "fp16": 16, "int8": 8, "int4": 4}
SCALE_AND_BIAS_BYTES = 4
"""In each quantised row."""
LEARNING_RATE = 0.01
"""FBGEMM's default."""
FILL = 0.01
"""Every row is written. Memory that never was is one page of zeros, which stays in the cache."""


class Layout(NamedTuple):
    specs: list[tuple[int, int]]
    """Each table's rows and dim."""
    table_map: list[int]
    precision: str
    pooling: str


def build(config: Traffic, on: torch.device | str, backend: str, precision: str, pooling: str) -> torch.nn.Module:
    device = torch.device(on)
    options.check("a replay", backend=backend, precision=precision, pooling=pooling)
    layout = Layout(*_tables(config), precision, pooling)
    if pooling == "none" and (config.weighted or len(set(config.dims)) > 1 or has_variable_batches(config)):
        raise GpuperfError("pooling none needs one dim, one batch size and no weights")
    if pooling == "mean" and config.weighted:
        raise GpuperfError("a weighted lookup is summed, so pooling cannot be mean")
    is_quantised = precision.startswith("int")
    beside = SCALE_AND_BIAS_BYTES if is_quantised else 0
    memory.require(sum(rows * (dim * BITS[precision] // 8 + beside) for rows, dim in layout.specs), device, "tables")
    obstacle = "the backend is torch" if backend == "torch" else _obstacle(config, layout, device)
    if obstacle and (backend == "fbgemm" or is_quantised):
        asked = f"precision {precision}" if is_quantised else "this replay"
        raise GpuperfError(f"{asked} needs FBGEMM, and {obstacle}")
    if obstacle:
        return TorchTables(layout, device)
    with torch.random.fork_rng([device] if device.type == "cuda" else []), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # Its imports warn of optimisers that it was built without.
        module: torch.nn.Module = (_inference if is_quantised else _training)(layout, device)
    if device.type == "cpu" and has_variable_batches(config) and config.indices_params.index_dtype == "torch.int32":
        module.register_forward_pre_hook(_widen, with_kwargs=True)
    return module


def _widen(module: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """With variable batch sizes on the CPU, FBGEMM 1.8 writes past the end of a buffer if the ids are int32."""
    if args:
        return (args[0].long(), *args[1:]), kwargs
    return args, {**kwargs, "indices": kwargs["indices"].long()}


def _tables(config: Traffic) -> tuple[list[tuple[int, int]], list[int]]:
    """From the features, since FBGEMM checks neither ``embedding_specs`` nor the map, and a file may lack either."""
    keys = list(zip(config.feature_table_map or range(config.T), config.dims, strict=True))
    rows = dict(sorted(zip(keys, config.rows, strict=True)))  # Each table ends up with the most that a feature needs.
    places = {key: place for place, key in enumerate(rows)}
    return [(needed, dim) for (_, dim), needed in rows.items()], [places[key] for key in keys]


def _obstacle(config: Traffic, layout: Layout, device: torch.device) -> str | None:
    """Why FBGEMM cannot serve."""
    if importlib.util.find_spec("fbgemm_gpu") is None:
        return "it is not installed; install the fbgemm-gpu or fbgemm-gpu-cpu that is built for your torch"
    try:
        fbgemm = importlib.import_module("fbgemm_gpu")
    except Exception as error:  # Each release loads beside one release of torch.
        return f"it does not load beside torch {torch.__version__}: {first_line(error)}"
    if device.type != "cpu" and (device.type != "cuda" or getattr(fbgemm, "__variant__", "") == "cpu"):
        return f"this build of it cannot run on {device}"
    unit = 8 if layout.precision == "int4" else 4
    if odd := [dim for _, dim in layout.specs if dim % unit]:
        return f"it takes only dims that are multiples of {unit}, not {odd[0]}"
    if layout.precision.startswith("int") and has_variable_batches(config):
        return "its quantised tables take no variable batch sizes"
    return None


def _training(layout: Layout, device: torch.device) -> Any:
    from fbgemm_gpu import split_table_batched_embeddings_ops_training as ops

    place = ops.EmbeddingLocation["HOST" if device.type == "cpu" else "DEVICE"], ops.ComputeDevice[device.type.upper()]
    module = ops.SplitTableBatchedEmbeddingBagsCodegen(
        [(*spec, *place) for spec in layout.specs],
        feature_table_map=layout.table_map,
        weights_precision=ops.SparseType(layout.precision),
        pooling_mode=ops.PoolingMode[layout.pooling.upper()],
        device=device,
    )
    for weights in module.split_embedding_weights():
        weights.fill_(FILL)
    return module


def _inference(layout: Layout, device: torch.device) -> Any:
    from fbgemm_gpu import split_table_batched_embeddings_ops_inference as ops

    place = ops.EmbeddingLocation["HOST" if device.type == "cpu" else "DEVICE"]
    module = ops.IntNBitTableBatchedEmbeddingBagsCodegen(
        [("", *spec, ops.SparseType(layout.precision), place) for spec in layout.specs],
        feature_table_map=layout.table_map,
        pooling_mode=ops.PoolingMode[layout.pooling.upper()],
        device=device,
    )
    module.initialize_weights()
    for rows, scale_and_bias in module.split_embedding_weights():
        rows.fill_(1 if layout.precision == "int8" else 0x11)
        scale_and_bias.copy_(torch.tensor([FILL, 0], dtype=torch.half).view(torch.uint8))
    return module


class TorchTables(torch.nn.Module):
    """One ``nn.EmbeddingBag`` a table. Its output is laid out as FBGEMM's is."""

    def __init__(self, layout: Layout, device: torch.device) -> None:
        super().__init__()
        dtype = torch.float32 if layout.precision == "fp32" else torch.float16
        weights = (torch.full(spec, FILL, dtype=dtype, device=device) for spec in layout.specs)
        self._table_map = layout.table_map
        self._pools = layout.pooling != "none"
        kind = {"mode": layout.pooling if self._pools else "sum", "sparse": True, "include_last_offset": True}
        make: Any = torch.nn.EmbeddingBag.from_pretrained
        self.bags = torch.nn.ModuleList(make(rows, freeze=False, **kind) for rows in weights)

    def forward(
        self,
        indices: torch.Tensor,
        offsets: torch.Tensor,
        per_sample_weights: torch.Tensor | None = None,
        batch_size_per_feature_per_rank: list[list[int]] | None = None,
    ) -> torch.Tensor:
        request = TBERequest(indices, offsets, per_sample_weights, batch_size_per_feature_per_rank)
        return self.look_up(self.split(request), batch_size_per_feature_per_rank)

    def split(self, request: TBERequest) -> list[tuple[Any, ...]]:
        """Each feature's arguments. This waits for the device, so a replay does it beforehand."""
        indices, offsets, weights, per_rank = vars(request).values()
        count = len(self._table_map)
        sizes = map(sum, per_rank) if per_rank else [(len(offsets) - 1) // count] * count
        bags = [0, *itertools.accumulate(sizes)]
        edges = offsets[bags].tolist() if count > 1 else [0, len(indices)]
        offsets = offsets.to(indices.dtype)
        features = []
        for (first, last), (start, end) in zip(itertools.pairwise(bags), itertools.pairwise(edges), strict=True):
            own_weights = None if weights is None else weights[start:end].to(next(self.parameters()).dtype)
            features.append((indices[start:end], offsets[first : last + 1] - start, own_weights))
        return features

    def look_up(self, features: list[tuple[Any, ...]], per_rank: list[list[int]] | None) -> torch.Tensor:
        bags: list[Any] = list(self.bags)
        pairs = zip(self._table_map, features, strict=True)
        if not self._pools:
            embed = torch.nn.functional.embedding
            return torch.cat([embed(ids, bags[table].weight, sparse=True) for table, (ids, *_) in pairs])
        pooled = [bags[table](*arguments) for table, arguments in pairs]
        if not per_rank:
            return pooled[0] if len(pooled) == 1 else torch.cat(pooled, dim=1)
        ranks = zip(*(each.split(sizes) for each, sizes in zip(pooled, per_rank, strict=True)), strict=True)
        return torch.cat([part.reshape(-1) for rank in ranks for part in rank])

    def check_backward(self) -> None:
        weights = next(self.parameters())
        if weights.is_cpu and weights.dtype == torch.float16 and len(self._table_map) > len(self.bags):
            problem = "on the CPU, torch cannot add up the fp16 gradients of features that share a table"
            raise GpuperfError(f"{problem}; use fp32, or FBGEMM")

    def update(self) -> None:
        for weights in self.parameters():
            if weights.grad is not None:
                weights.detach().add_(weights.grad, alpha=-LEARNING_RATE)
                weights.grad = None
