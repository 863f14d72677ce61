"""The kinds of file. Each has a schema, and those that are ours have a format number of their own."""

from pathlib import Path
from typing import Any, TypeVar

from ..errors import GpuperfError
from . import codec, limits, migrations, reading, schemas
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
_LIMITS = {"baseline": limits.BASELINES, "history": limits.SUMMARY, "tbe-config": limits.TBE_JSON}
"""The other kinds have that of a run."""
_LISTS_OF_BENCHMARKS = ("results", "entries", "benchmarks", "points")


def kind_of(data: Any) -> str:
    """A file with none of the telling keys is taken for a damaged run file."""
    return next((kind for key, kind in _TELLING_KEYS.items() if key in table(data)), "run")


def load(path: Path) -> Any:
    """A JSON file of any kind, which is held to the widest limit until its kind is known."""
    text = reading.read_text(path, limits.RUN)
    data = reading.parse(text, path)
    if limit := _LIMITS.get(kind_of(data)):
        limit.check(text, path)
    return data


def refuse_newer(data: Any, kind: str, path: Where) -> None:
    number = table(data).get("format")
    known = NUMBERS[kind]
    if isinstance(number, int) and number > known:
        raise GpuperfError(f"{path} has format {number}, and this version reads up to {known}: upgrade pytest-gpuperf")


@reading.uncollected()
def read(record: type[T], data: Any, kind: str, path: Where) -> T:
    """Build the record that a file holds."""
    data = current(data, kind, path)
    try:
        return codec.from_json(record, data, checked=True)
    except codec.Misfit as misfit:
        raise _invalid(path, kind, schemas.fault_at(data, schemas.of(record), misfit.steps, misfit.keyword)) from None


def validate(data: Any, kind: str, path: Where) -> None:
    """Check a file against the schema that is shipped for its kind."""
    data = current(data, kind, path)
    if fault := next(schemas.faults(data, schemas.written(kind)), None):
        raise _invalid(path, kind, fault)


def current(data: Any, kind: str, path: Where) -> Any:
    """In today's format. The number is checked first, since in another format everything else may differ."""
    limit = _LIMITS.get(kind, limits.RUN)
    for listed in map(table(data).get, _LISTS_OF_BENCHMARKS):
        if isinstance(listed, (list, dict)) and "benchmarks" in limit.counts:
            limit.check_count("benchmarks", len(listed), path)
    if kind not in NUMBERS:
        return data
    refuse_newer(data, kind, path)
    data = migrations.upgraded(data)
    if table(data).get("format") != NUMBERS[kind]:
        schema = {"type": "object", "required": ["format"], "properties": {"format": {"const": NUMBERS[kind]}}}
        steps, keyword = (["format"], "const") if "format" in table(data) else ([], "required")
        raise _invalid(path, kind, schemas.fault_at(data, schema, steps, keyword if isinstance(data, dict) else "type"))
    return data


def _invalid(path: Where, kind: str, fault: str) -> BadFile:
    return BadFile(f"{path} is not a valid {kind} file: {fault}")
