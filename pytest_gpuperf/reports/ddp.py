"""DistributedDataParallel's own figures, in this project's units."""

from collections.abc import Iterable
from typing import Any

import torch

_TIMES = {
    "forward_s": "forward_compute_time",
    "backward_s": "backward_compute_time",
    "communication_s": "backward_comm_time",
    "overlap_s": "backward_compute_comm_overlap_time",
}
_FACTS = ("world_size", "bucket_cap_bytes", "find_unused_parameters", "gradient_as_bucket_view", "broadcast_buffers")


def find(modules: Iterable[torch.nn.Module]) -> Any:
    kind = torch.nn.parallel.DistributedDataParallel
    return next((inner for module in modules for inner in module.modules() if isinstance(inner, kind)), None)


def _sizes(text: str) -> list[int]:
    return [int(size) for size in text.split(",") if size.strip()]


def construction(module: Any) -> dict[str, Any]:
    data = module._get_ddp_logging_data()
    facts = {name: data.get(name) for name in _FACTS}
    return {"backend": data.get("backend_name"), "bucket_sizes": _sizes(data.get("bucket_sizes", "")), **facts}


def runtime(module: Any) -> dict[str, Any]:
    """DDP times its first ten iterations and every hundredth, and reads each at the start of the next."""
    data = module._get_ddp_logging_data()
    times = {
        f"{ours}{name}": data[f"{theirs}{key}"] / 1e9 if f"{theirs}{key}" in data else None
        for name, key in _TIMES.items()
        for ours, theirs in (("", ""), ("mean_", "avg_"))
    }
    buckets = _sizes(data.get("rebuilt_bucket_sizes") or data.get("bucket_sizes", ""))
    return {"iteration": data.get("iteration"), "bucket_sizes": buckets, **times}
