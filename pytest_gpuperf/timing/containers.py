"""What a value holds, be it a container, a module or an object of the user's."""

import dataclasses
import enum
import inspect
import sys
import types
from collections import UserDict, UserList, deque
from collections.abc import Mapping
from typing import Any

import torch

_TOOLS = {"_pytest", "pluggy", "pytest_benchmark", __name__.partition(".")[0], "numpy", "triton"}
_NO_STATE = sys.stdlib_module_names | _TOOLS
PRIVATE = " (private)"
"""It follows the name of a tensor that a module keeps to itself."""


def is_record(value: object) -> bool:
    """An object that is no more than its attributes, such as a KV cache, an optimizer or a namespace."""
    kind = type(value)  # Asking the value itself would wake a lazy object, or raise for a dead proxy.
    has_attributes = kind.__dictoffset__ or hasattr(kind, "__slots__")
    if not has_attributes or issubclass(kind, (torch.Tensor, torch.nn.Module, type, types.ModuleType, enum.Enum)):
        return False
    package = str(kind.__module__).partition(".")[0]
    is_made_on_the_spot = package == "types" and (kind is types.SimpleNamespace or dataclasses.is_dataclass(kind))
    return is_made_on_the_spot or package not in _NO_STATE


def parts(value: Any) -> Mapping[str, Any]:
    """What it holds, each by the text that leads there. A module has those of its submodules too."""
    kind = type(value)
    if issubclass(kind, torch.nn.Module):
        return _of_module(value)
    if issubclass(kind, (dict, UserDict, types.MappingProxyType)):
        return {_step(key): each for key, each in value.items()}
    if issubclass(kind, (list, tuple, deque, UserList)):
        return {f"[{at}]": each for at, each in enumerate(value)}
    if not is_record(value):
        return {}
    slots = (name for each in kind.__mro__ for name, slot in vars(each).items() if inspect.ismemberdescriptor(slot))
    held = {name: getattr(value, name, None) for name in slots if name != "__dict__"} | getattr(value, "__dict__", {})
    return {_step(name): each for name, each in held.items()}


def _step(key: object) -> str:
    """A dict and an object with the same names are alike."""
    return f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]"


def _of_module(module: torch.nn.Module) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for path, each in module.named_modules():
        prefix = f".{path}.".replace("._orig_mod.", ".") if path else "."
        shown = public(vars(each))
        tensors = {name: value for name, value in vars(each).items() if type(value) is torch.Tensor}
        private = {name + PRIVATE: value for name, value in tensors.items() if name not in shown}
        held = {**shown, **private, **each._parameters, **each._buffers}
        found |= {prefix + name: value for name, value in held.items()}
    return found


def public(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if not name.startswith("_")}
