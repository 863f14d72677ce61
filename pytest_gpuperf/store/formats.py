"""The kinds of file. Each has a schema, and those that are ours have a format number of their own."""

import functools
import json
import reprlib
from importlib import resources
from typing import Any

from ..errors import GpuperfError
from .reading import BadFile, Where

NUMBERS = {"baseline": 1, "run": 1, "history": 1, "stats": 1, "doctor": 1, "allowance": 1}
_TELLING_KEYS = {
    "results": "run",
    "entries": "baseline",
    "benchmarks": "pytest-benchmark",
    "points": "history",
    "indices_params": "tbe-config",
    "batch_params": "tbe-config",
    "pooling_params": "tbe-config",
    "methods": "doctor",
}


def kind_of(data: Any) -> str:
    """A file with none of the telling keys is taken for a damaged run file."""
    return next((kind for key, kind in _TELLING_KEYS.items() if isinstance(data, dict) and key in data), "run")


@functools.cache
def _validator(kind: str) -> Any:
    import fastjsonschema

    schema = resources.files("pytest_gpuperf").joinpath(f"schemas/{kind}.schema.json").read_bytes()
    return fastjsonschema.compile(json.loads(schema))


def refuse_newer(data: Any, kind: str, path: Where) -> None:
    number = data.get("format") if isinstance(data, dict) and kind in NUMBERS else None
    if isinstance(number, int) and number > (known := NUMBERS[kind]):
        raise GpuperfError(f"{path} has format {number}, and this version reads up to {known}: upgrade pytest-gpuperf")


def validate(data: Any, kind: str, path: Where) -> None:
    refuse_newer(data, kind, path)
    try:
        _validator(kind)(data)
    except ValueError as error:
        fault: Any = error
        place, rule = fault.name.removeprefix("data").lstrip(".") or "it", fault.message.removeprefix(fault.name)
        shown = "" if isinstance(fault.value, dict) else f" is {reprlib.repr(fault.value)}, and"
        raise BadFile(f"{path} is not a valid {kind} file: {place}{shown}{rule}") from None
