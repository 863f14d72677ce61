"""What a function can change for later calls: all that it reaches, inside modules and the user's objects too."""

import sys
import types
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from ..timing import inputs, tensors
from ..timing.subject import Subject

MAX_DEPTH = 7
MAX_WIDTH = 1000
MAX_VALUES = 20_000
_NO_STATE = sys.stdlib_module_names | {"_pytest", "pluggy", "pytest_benchmark", __name__.partition(".")[0], "numpy"}


def is_record(value: object) -> bool:
    """An object that is no more than its attributes, such as a KV cache, an optimizer or a namespace."""
    kind = type(value)  # Asking the value itself would wake a lazy object, or raise for a dead proxy.
    if issubclass(kind, (torch.Tensor, torch.nn.Module, type, types.ModuleType)) or not kind.__dictoffset__:
        return False
    return kind is types.SimpleNamespace or str(kind.__module__).partition(".")[0] not in _NO_STATE


def _inside(value: Any) -> Iterable[Any]:
    kind = type(value)
    if issubclass(kind, torch.nn.Module):
        return (*value.parameters(), *value.buffers())
    if issubclass(kind, (dict, list, tuple, deque)):
        members = value.values() if issubclass(kind, dict) else value
        return members if len(value) <= MAX_WIDTH else ()
    return getattr(value, "__dict__", {}).values() if is_record(value) else ()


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
    return tensors.of([each for each in values if hasattr(type(each), "shape")])


def without(these: Iterable[Any], those: Iterable[Any]) -> list[Any]:
    known = set(map(id, those))
    return [each for each in these if id(each) not in known]
