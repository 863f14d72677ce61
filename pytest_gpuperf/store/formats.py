"""The kinds of file. Each has a schema, and those that are ours have a format number of their own."""

from typing import Any, TypeVar

from ..errors import GpuperfError
from . import codec, migrations, schemas
from .reading import BadFile, Where, table

T = TypeVar("T")
NUMBERS = {"baseline": 2, "counts": 2, "run": 2, "history": 2, "stats": 2, "doctor": 2, "allowance": 2}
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
    return next((kind for key, kind in _TELLING_KEYS.items() if key in table(data)), "run")


def refuse_newer(data: Any, kind: str, path: Where) -> None:
    number = table(data).get("format")
    known = NUMBERS[kind]
    if isinstance(number, int) and number > known:
        raise GpuperfError(f"{path} has format {number}, and this version reads up to {known}: upgrade pytest-gpuperf")


def read(record: type[T], data: Any, kind: str, path: Where) -> T:
    """Build the record that a file holds. jsonschema is slow, so it is asked only to name a fault."""
    data = _current(data, kind, path)
    try:
        return codec.from_json(record, data, checked=True)
    except codec.Misfit:
        raise _invalid(path, kind, next(schemas.faults(data, schemas.of(record)))) from None


def validate(data: Any, kind: str, path: Where) -> None:
    """Check a kind of file that no record describes."""
    data = _current(data, kind, path)
    if fault := next(schemas.faults(data, schemas.written(kind)), None):
        raise _invalid(path, kind, fault)


def _current(data: Any, kind: str, path: Where) -> Any:
    """The number is checked first, since in another format everything else may differ."""
    if kind not in NUMBERS:
        return data
    refuse_newer(data, kind, path)
    data = migrations.upgraded(data)
    if table(data).get("format") != NUMBERS[kind]:
        schema = {"type": "object", "required": ["format"], "properties": {"format": {"const": NUMBERS[kind]}}}
        raise _invalid(path, kind, next(schemas.faults(data, schema)))
    return data


def _invalid(path: Where, kind: str, fault: str) -> BadFile:
    return BadFile(f"{path} is not a valid {kind} file: {fault}")
