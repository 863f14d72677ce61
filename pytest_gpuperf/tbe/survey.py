"""Finding the embedding modules of a model, also those that ``named_modules`` does not list, as in TorchRec."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from .. import units
from ..errors import GpuperfError
from . import lookups

MAX_NESTING, MAX_ITEMS = 3, 10_000
_WRAPPERS = ("_dmp_wrapped_module", "module", "_emb_module")
_OF_EVERY_MODULE = frozenset(vars(torch.nn.Module()))


class Survey(NamedTuple):
    lookups: dict[torch.nn.Module, str]
    """Each with its path."""
    strangers: list[str]
    """Modules that hold a table, and whose calls cannot be read."""
    is_sharded: bool


def of(model: torch.nn.Module) -> Survey:
    paths = {module: path for path, module in model.named_modules()}
    listed, children = set(paths), {}
    for module in (queue := list(paths)):
        children[module] = dict(_children(module))
        for name, child in children[module].items():
            if child not in paths:
                paths[child] = f"{paths[module]}.{name}".lstrip(".")
                queue.append(child)
    shown = {module: path if module in listed else _tidied(path) for module, path in paths.items()}
    found = {module: path for module, path in shown.items() if lookups.is_lookup(module)}
    tables = {module for module in paths if module in found or _holds_a_table(module)}
    strangers = [
        f"{path} ({_kind(module)})" if path else _kind(module)
        for module, path in shown.items()
        if module in tables and module not in found and not _is_above(module, tables, children)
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


def _children(module: torch.nn.Module) -> Iterator[tuple[str, torch.nn.Module]]:
    for name, value in (*module._modules.items(), *vars(module).items()):
        if name not in _OF_EVERY_MODULE:
            yield from _held(name, value, MAX_NESTING)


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
    has_rows = any(
        tensor is not None and not torch.nn.parameter.is_lazy(tensor) and tensor.ndim == 2 for tensor in tensors
    )
    return has_rows and bool(re.search("Embed|TBE|Lookup", _kind(module)))


def _is_above(
    module: torch.nn.Module, tables: set[torch.nn.Module], children: dict[torch.nn.Module, dict[str, torch.nn.Module]]
) -> bool:
    seen = {module}
    for each in (queue := [module]):
        queue += (fresh := set(children[each].values()) - seen)
        seen |= fresh
    return len(seen & tables) > 1
