"""What a function can change for later calls: all that it reaches, inside modules and the user's objects too."""

import dataclasses
import enum
import inspect
import sys
import types
from collections import Counter, UserDict, UserList, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch

from ..timing import inputs, tensors
from ..timing.subject import Subject

MAX_DEPTH = 7
MAX_WIDTH = 1000
MAX_VALUES = 20_000
_TOOLS = {"_pytest", "pluggy", "pytest_benchmark", __name__.partition(".")[0], "numpy", "triton"}
_NO_STATE = sys.stdlib_module_names | _TOOLS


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
        held = {**public(vars(each)), **each._parameters, **each._buffers}
        found |= {prefix + name: value for name, value in held.items()}
    return found


def public(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if not name.startswith("_")}


def is_wide(value: Any) -> bool:
    return issubclass(type(value), (dict, list, tuple, deque)) and len(value) > MAX_WIDTH


def _inside(value: Any) -> Iterable[Any]:
    return () if is_wide(value) else parts(value).values()


def reached(values: Iterable[Any]) -> list[Any]:
    """These and whatever they hold, each once."""
    found: dict[int, Any] = {}
    for _ in range(MAX_DEPTH):
        level = {id(each): each for each in values if id(each) not in found}
        found |= level
        values = [] if len(found) > MAX_VALUES else [inner for each in level.values() for inner in _inside(each)]
    return list(found.values())


def of(subject: Subject, test_file: str) -> list[Any]:
    given, referred = inputs.reachable(subject, test_file)
    return reached([*given, *referred])


def near(subject: Subject, test_file: str) -> list[Any]:
    """The tensors and arrays that it is given or refers to, and that are inside no module."""
    return tensors.unique(inputs.walk(inputs.reachable(subject, test_file), is_array, -1))


def outside_modules(values: Iterable[Any]) -> list[Any]:
    """The tensors and arrays that these hold, but for a module's."""
    found = reached(values)
    of_modules = reached(each for each in found if issubclass(type(each), torch.nn.Module))
    return list(filter(is_array, without(found, of_modules)))


def is_array(value: object) -> bool:
    return issubclass(type(value), torch.Tensor) or hasattr(type(value), "__array_interface__")


def holds_state(value: Any) -> bool:
    return is_array(value) or issubclass(type(value), (list, dict)) or bool(parts(value))


def own_file(subject: Subject) -> str:
    return str(getattr(getattr(subject.function, "__code__", None), "co_filename", ""))


def shared(subjects: Sequence[Subject], test_file: str) -> list[Any]:
    """What two different functions can both reach. The rest is one function's own business."""
    by_function = {id(each.function): of(each, test_file) for each in subjects}
    found = [value for values in by_function.values() for value in values]
    counts = Counter(map(id, found))
    return tensors.unique(value for value in found if counts[id(value)] > 1)


def tensors_in(values: Iterable[Any]) -> list[torch.Tensor]:
    """Of what ``reached`` has found."""
    return tensors.of(list(filter(is_array, values)))


def among(these: Iterable[Any], those: Iterable[Any]) -> list[Any]:
    known = set(map(id, those))
    return [each for each in these if id(each) in known]


def without(these: Iterable[Any], those: Iterable[Any]) -> list[Any]:
    known = set(map(id, those))
    return [each for each in these if id(each) not in known]
