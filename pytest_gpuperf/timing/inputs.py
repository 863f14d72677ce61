"""Finding the tensors that a test hands to its function."""

import contextlib
import dataclasses
import functools
import hashlib
import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from ..errors import GpuperfError
from .subject import Subject

_LIBRARIES = {"numpy": "numpy", "cupy": "cupy", "jax": "jax", "jaxlib": "jax"}
MAX_DEPTH = 4
MAX_LISTED = 24


def tensors(subject: Subject, test_file: str) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
    """Return the tensors passed as arguments, and those that a lambda or helper in the test's file refers to."""
    given, referred = reachable(subject, test_file)
    return list(walk(given, _is_tensor)), list(walk(referred, _is_tensor))


def arrays(subject: Subject, test_file: str) -> tuple[str, ...]:
    """Shapes and dtypes of NumPy, CuPy and JAX arrays, found in the same places."""
    given, referred = (
        [f"{_library(each)}:{each.dtype}[{','.join(map(str, each.shape))}]" for each in walk(values, _library)]
        for values in reachable(subject, test_file)
    )
    found = [*given, *sorted(set(referred))]
    return (*found[:MAX_LISTED], f"more:{digest(found)}") if len(found) > MAX_LISTED else tuple(found)


def _is_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor)


def _library(value: object) -> str | None:
    name = _LIBRARIES.get(type(value).__module__.partition(".")[0])
    shape = getattr(value, "shape", None) if name else None
    return name if isinstance(shape, tuple) and shape else None


def modules(subject: Subject, test_file: str | None = None) -> list[torch.nn.Module]:
    """The modules that are passed to the fixture, and with ``test_file`` those that the function refers to."""
    return list(dict.fromkeys(walk(reachable(subject, test_file), lambda each: isinstance(each, torch.nn.Module), -1)))


def reachable(subject: Subject, test_file: str | None) -> tuple[list[Any], list[Any]]:
    function = subject.function
    given = [subject.args, subject.kwargs]
    while isinstance(function, functools.partial):
        given = [function.args, function.keywords, *given]
        function = function.func
    referred: list[Any] = [function, getattr(function, "__self__", None)]
    # What a kernel defined elsewhere closes over is its own business: a new workspace must not excuse it from the gate.
    if inspect.isfunction(function) and function.__code__.co_filename == test_file:
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                referred.append(cell.cell_contents)
        referred += [function.__defaults__, *(function.__globals__.get(name) for name in function.__code__.co_names)]
    return given, referred


def describe(passed: Iterable[torch.Tensor], referred: Iterable[torch.Tensor]) -> tuple[str, ...]:
    """Shapes and dtypes. Those merely referred to are sorted, so that renaming a variable changes nothing."""
    found = [*map(label, passed), *sorted(set(map(label, referred)))]
    if len(found) > MAX_LISTED:
        found[MAX_LISTED:] = [f"and {len(found) - MAX_LISTED} more ({digest(found[MAX_LISTED:])})"]
    return tuple(found)


def check_devices(passed: Iterable[torch.Tensor], device: torch.device) -> None:
    """Refuse inputs on a kind of accelerator that the timer would never wait for."""
    for tensor in passed:
        if tensor.device.type not in (device.type, "cpu", "meta"):
            problem = f"an input is on {tensor.device}, but the run's device is {device}"
            advice = "put inputs on gpuperf_device, or change --gpuperf-device"
            raise GpuperfError(f"{problem}, so only the launch would be timed; {advice}")


def label(tensor: torch.Tensor) -> str:
    shape = "nested" if tensor.is_nested else ",".join(map(str, tensor.shape))
    return f"{str(tensor.dtype).removeprefix('torch.')}[{shape}]"


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:8]


def walk(value: Any, is_wanted: Callable[[Any], object], depth: int = 0) -> Iterator[Any]:
    if is_wanted(value):
        yield value
    elif depth < MAX_DEPTH:
        if isinstance(value, dict):
            value = [value[key] for key in sorted(value, key=str)]
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            value = [getattr(value, spec.name, None) for spec in dataclasses.fields(value)]
        if isinstance(value, (list, tuple)) and not (len(value) > 1000 and isinstance(value[0], (int, float, str))):
            for item in value:
                yield from walk(item, is_wanted, depth + 1)
