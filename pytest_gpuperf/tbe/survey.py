"""Finding the embedding modules of a model, also those that ``named_modules`` does not list, as in TorchRec."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from .. import units
from ..errors import GpuperfError
from . import lookups

MAX_NESTING = 3
MAX_ITEMS = 10_000
_WRAPPERS = ("_dmp_wrapped_module", "module", "_emb_module")
_OF_EVERY_MODULE = frozenset(vars(torch.nn.Module()))


class Survey(NamedTuple):
    lookups: dict[torch.nn.Module, str]
    """Each with its path."""
    strangers: list[str]
    """Modules that hold a table, and whose calls cannot be read."""
    is_sharded: bool


def of(model: torch.nn.Module) -> Survey:
    paths = _paths(model)
    found = {module: path for module, path in paths.items() if lookups.is_lookup(module)}
    tables = {module for module in paths if module in found or _holds_a_table(module)}
    strangers = [
        f"{path} ({_kind(module)})" if path else _kind(module)
        for module, path in paths.items()
        if module in tables and module not in found and tables.isdisjoint(_paths(module).keys() - {module})
    ]
    kinds = {kind.__name__ for module in paths for kind in type(module).__mro__}
    return Survey(found, strangers, "ShardedModule" in kinds)


def required(model: object) -> Survey:
    """A rank of a sharded model may rightly hold no table, and must not be the only one to raise."""
    found = of(model) if isinstance(model, torch.nn.Module) else Survey({}, [], False)
    if not (found.lookups or found.is_sharded):
        others = f", only {units.some(found.strangers)}" if found.strangers else ""
        problem = f"{type(model).__name__} holds no nn.EmbeddingBag or FBGEMM TBE to watch{others}"
        raise GpuperfError(f"{problem}; for another kind of lookup call report()")
    return found


def not_understood(strangers: list[str]) -> str:
    return f"not understood, so not watched: {units.some(strangers)}; call report() for such a lookup"


def prefixed(op_id: str | None, path: str) -> str:
    return ".".join(filter(None, (op_id, path)))


def _paths(model: torch.nn.Module) -> dict[torch.nn.Module, str]:
    listed = {module: path for path, module in model.named_modules()}
    paths = dict(listed)
    queue = list(listed)
    for module in queue:
        attributes = (*module._modules.items(), *vars(module).items())
        own = {name: value for name, value in attributes if name not in _OF_EVERY_MODULE}
        for path, child in _held(paths[module], own, MAX_NESTING + 1):
            if child not in paths:
                paths[child] = path.lstrip(".")
                queue.append(child)
    return {module: listed.get(module, _tidied(path)) for module, path in paths.items()}


def _held(name: str, value: Any, depth: int) -> Iterator[tuple[str, torch.nn.Module]]:
    if isinstance(value, torch.nn.Module):
        yield name, value
    elif depth and isinstance(value, (list, tuple, dict)) and len(value) <= MAX_ITEMS:  # Or it is a vocabulary.
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _held(f"{name}.{key}", item, depth - 1)


def _tidied(path: str) -> str:
    return ".".join(part.lstrip("_") for part in path.split(".") if part not in _WRAPPERS)


def _kind(module: torch.nn.Module) -> str:
    return str(module.original_name) if isinstance(module, torch.jit.ScriptModule) else type(module).__name__


def _holds_a_table(module: torch.nn.Module) -> bool:
    if hasattr(module, "num_embeddings") or hasattr(module, "embedding_specs"):
        return True
    tensors = (*module._parameters.values(), *module._buffers.values())
    ndims = (each.ndim for each in tensors if each is not None and not torch.nn.parameter.is_lazy(each))
    return 2 in ndims and bool(re.search("Embed|TBE|Lookup", _kind(module)))
