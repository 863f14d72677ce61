"""What a function can change for later calls: all that it reaches, inside modules and the user's objects too."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from ..timing import inputs, tensors
from ..timing.containers import parts
from ..timing.subject import Subject

MAX_DEPTH = 7
MAX_WIDTH = 1000
MAX_VALUES = 20_000


def is_wide(value: Any) -> bool:
    if not issubclass(type(value), (dict, list, tuple, deque)) or len(value) <= MAX_WIDTH:
        return False
    return len(value) > MAX_VALUES or not is_array(next(iter(value.values() if isinstance(value, dict) else value)))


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


def keeps_gradient(value: Any) -> bool:
    return issubclass(type(value), torch.Tensor) and value.is_leaf and value.requires_grad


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
