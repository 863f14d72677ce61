"""Describing a test's parameters by value, because ids such as ``dtype0`` only give a position in the list."""

import enum
import functools
import inspect
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pytest
import torch

from .. import secrets
from ..timing.inputs import digest, label
from . import selection

MAX_DEPTH = 5
MAX_LENGTH = 80
_PARAMS = pytest.StashKey[dict[str, Any]]()


def of(item: pytest.Item) -> dict[str, Any]:
    if _PARAMS not in item.stash:
        item.stash[_PARAMS] = _describe_all(item, contents=False)
    return item.stash[_PARAMS]


def cases(made: object) -> list[pytest.Function]:
    """The tests among what pytest made of one name in a module or class."""
    return [node for node in made if isinstance(node, pytest.Function)] if isinstance(made, list) else []


def describe_cases(cases: Sequence[pytest.Item]) -> None:
    """Describe all cases of one test function, before any of them has run and changed a value.

    Tensor values and lambda bodies normally stay out: random inputs and edited kernels must still be compared. They
    come in only where nothing else tells two cases apart but a position in their ids.
    """
    cases = [case for case in cases if selection.is_benchmark(case)]
    keys = [(re.sub(r"\d+", "", case.name), repr(of(case))) for case in cases]
    counts = Counter(keys)
    for case, key in zip(cases, keys, strict=True):
        if counts[key] > 1 and _has_positional_id(case):
            case.stash[_PARAMS] = _describe_all(case, contents=True)


def _raw(item: pytest.Item) -> Mapping[str, object]:
    return item.callspec.params if isinstance(item, pytest.Function) and hasattr(item, "callspec") else {}


def _has_positional_id(item: pytest.Item) -> bool:
    names = [*_raw(item), *(value.__name__ for value in _raw(item).values() if inspect.isfunction(value))]
    return any(re.search(rf"{re.escape(name)}_?\d", item.name.partition("[")[2]) for name in names)


def _describe_all(item: pytest.Item, *, contents: bool) -> dict[str, Any]:
    described: dict[str, Any] = {}
    for name, value in sorted(_raw(item).items()):
        if value is None or type(value) in (bool, int) or (type(value) is float and math.isfinite(value)):
            described[name] = value
            continue
        text = value if type(value) is str else _text(value, contents, MAX_DEPTH)
        text = text.replace(str(item.config.rootpath), ".")  # The checkout lies elsewhere on each machine.
        is_public = text in selection.public(item.config, item.nodeid).partition("[")[2]
        shown = text if is_public else secrets.concealed(name, text, secrets.known())
        described[name] = _short(text) if shown == text else secrets.with_digest(shown[: MAX_LENGTH - 14], _short(text))
    return described


def _short(text: str) -> str:
    return text if len(text) <= MAX_LENGTH else f"{text[: MAX_LENGTH - 12]}... {digest(text)}"


def _text(value: Any, contents: bool, depth: int) -> str:
    inner = functools.partial(_text, contents=contents, depth=depth - 1)
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if value is None or isinstance(value, (str, bytes, int, float)):
        return repr(value)
    if depth == 0:
        return type(value).__name__
    if isinstance(value, torch.Tensor):
        return label(value) + (f" {digest(value.detach().reshape(-1)[:4096].tolist())}" if contents else "")
    if isinstance(value, (list, tuple)):
        return f"({', '.join(map(inner, value))})"
    if isinstance(value, (set, frozenset)):
        return f"{{{', '.join(sorted(map(inner, value)))}}}"
    if isinstance(value, Mapping):
        return f"{{{_pairs(value, inner)}}}"
    return _object(value, contents, inner)


def _object(value: Any, contents: bool, inner: Callable[[Any], str]) -> str:
    if isinstance(value, functools.partial):
        return f"partial({', '.join([*map(inner, (value.func, *value.args)), _pairs(value.keywords, inner)])})"
    if inspect.isfunction(value) and contents:
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return f"{value.__name__} {digest([inner(value.__code__), inner(value.__defaults__), inner(cells)])}"
    if inspect.iscode(value):
        return digest([value.co_code, value.co_names, [inner(value.co_consts)]])
    if callable(value) and isinstance(getattr(value, "__name__", None), str):
        return str(value.__name__)
    if hasattr(value, "__array_interface__") and value.shape:
        return f"{value.dtype}{list(value.shape)}" + (f" {digest(value.tobytes())}" if contents else "")
    is_module = isinstance(value, torch.nn.Module)
    if not is_module and (" object at 0x" in _repr(value) or hasattr(value, "__dataclass_fields__")):
        names = getattr(value, "__dict__", None) or getattr(value, "__slots__", ())
        return f"{type(value).__name__}({_pairs({name: getattr(value, name, None) for name in names}, inner)})"
    return " ".join(re.sub(r"( at)? 0x[0-9a-fA-F]{6,}", "", _repr(value)).split())


def _pairs(mapping: Mapping[Any, Any], inner: Callable[[Any], str]) -> str:
    pairs = (f"{key if isinstance(key, str) else inner(key)}={inner(item)}" for key, item in mapping.items())
    return ", ".join(sorted(pairs))


def _repr(value: object) -> str:
    try:
        return repr(value)
    except Exception:  # A broken repr must not stop the benchmark.
        return object.__repr__(value)
