"""The kinds of file. Each has a schema, and those that are ours have a format number of their own."""

from typing import Any, TypeVar

from ..errors import GpuperfError
from . import codec, schemas
from .reading import BadFile, Where, table

T = TypeVar("T")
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


def refuse_newer(data: Any, kind: str, path: Where) -> None:
    number = data.get("format") if isinstance(data, dict) and kind in NUMBERS else None
    if isinstance(number, int) and number > (known := NUMBERS[kind]):
        raise GpuperfError(f"{path} has format {number}, and this version reads up to {known}: upgrade pytest-gpuperf")


def read(record: type[T], data: Any, kind: str, path: Where) -> T:
    """Build the record that a file holds. jsonschema is slow, so it is asked only to name a fault."""
    _check_number(data, kind, path)
    try:
        return codec.from_json(record, data, checked=True)
    except codec.Misfit:
        raise _invalid(path, kind, next(schemas.faults(data, schemas.of(record)))) from None


def validate(data: Any, kind: str, path: Where) -> None:
    """Check a kind of file that no record describes."""
    _check_number(data, kind, path)
    if fault := next(schemas.faults(data, schemas.written(kind)), None):
        raise _invalid(path, kind, fault)


def _check_number(data: Any, kind: str, path: Where) -> None:
    refuse_newer(data, kind, path)
    number = table(data).get("format")
    if kind in NUMBERS and (number != NUMBERS[kind] or number is True):
        schema = {"type": "object", "required": ["format"], "properties": {"format": {"const": NUMBERS[kind]}}}
        raise _invalid(path, kind, next(schemas.faults(data, schema)))


def _invalid(path: Where, kind: str, fault: str) -> BadFile:
    return BadFile(f"{path} is not a valid {kind} file: {fault}")
