"""``gpuperf tbe``, and its ``estimate``."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import GpuperfError
from ..store import limits, reading
from ..tbe import TBEConfig, traffic
from . import common, replay


def declare(commands: common.Commands) -> None:
    group = commands.add_parser("tbe", help="Work with FBGEMM TBE data configs.")
    actions = group.add_subparsers(required=True, metavar="COMMAND")
    add = common.command(actions, "estimate", run, "Make a config from saved indices and offsets.").add_argument
    add("--indices", type=Path, required=True, metavar="FILE", help="a .pt, .npy or .json file")
    add("--offsets", type=Path, required=True, metavar="FILE", help="likewise; it ends with the number of indices")
    add("--rows", type=numbers, nargs="+", required=True, metavar="N", help="each feature's rows")
    add("--dims", type=numbers, nargs="+", required=True, metavar="N", help="each feature's dim, or one for all")
    add("--weighted", action="store_true", help="the lookup has per-sample weights")
    add("--batch-sizes", type=Path, metavar="FILE", help="batch_size_per_feature_per_rank, for variable batch sizes")
    add("-o", "--output", type=Path, metavar="FILE", help="by default it is printed")
    replay.declare(actions)


def numbers(text: str) -> list[int]:
    return [int(part) for part in text.split(",")]


def run(arguments: argparse.Namespace) -> int:
    rows, dims = ([number for part in given for number in part] for given in (arguments.rows, arguments.dims))
    dims = dims * len(rows) if len(dims) == 1 else dims
    indices, offsets = _load(arguments.indices), _load(arguments.offsets)
    per_rank = _load(arguments.batch_sizes) if arguments.batch_sizes else None
    found = TBEConfig.from_batch(indices, offsets, rows, dims, indices if arguments.weighted else None, per_rank)
    if arguments.output:
        found.save(arguments.output)
    else:
        print(traffic.dumps(found), end="")
    return 0


def _load(path: Path) -> Any:
    try:
        data = reading.load(path, limits.INDICES, "anything") if path.suffix == ".json" else _tensor(path)
    except GpuperfError:
        raise
    except OSError as error:
        raise GpuperfError(f"cannot read {path}: {error.strerror or error}") from None
    except Exception as error:  # The loaders raise whatever their parsers do.
        raise GpuperfError(f"{path} is not a tensor saved as .pt, .npy or .json ({type(error).__name__})") from None
    if not (isinstance(data, list) or hasattr(data, "shape")):
        raise GpuperfError(f"{path} holds a {type(data).__name__}; save the one tensor alone")
    return data


def _tensor(path: Path) -> Any:
    limits.TENSOR.check_size(path.stat().st_size, path)
    if not path.is_file():
        raise GpuperfError(f"{path} is not a plain file")
    if path.suffix == ".npy":
        import numpy

        return numpy.load(path, allow_pickle=False)
    import torch

    return torch.load(path, map_location="cpu", weights_only=True)
