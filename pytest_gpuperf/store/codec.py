"""The one conversion between records and plain JSON values."""

import functools
import math
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import is_dataclass
from typing import Annotated, Any, TypeVar, cast, get_args, get_origin

from . import schemas

T = TypeVar("T")
Reader = Callable[[Any], Any]
_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "string": (str,),
    "boolean": (bool,),
    "integer": (int,),
    "number": (int, float),
}
_BLOCK = 4096
_PLAIN = frozenset(kind for kinds in _TYPES.values() for kind in kinds)
_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "minimum": operator.ge,
    "exclusiveMinimum": operator.gt,
    "maximum": operator.le,
    "enum": lambda value, choices: value in choices,
    "pattern": lambda text, pattern: re.search(pattern, text),
}


class Misfit(Exception):
    """A value is not what its annotation says: it breaks this keyword of its schema, at the end of ``steps``."""

    def __init__(self, keyword: str) -> None:
        self.keyword = keyword
        self.steps: list[str | int] = []

    def inside(self, step: str | int) -> "Misfit":
        self.steps.insert(0, step)
        return self


def to_json(value: Any, *, sparse: bool = False) -> Any:
    """Return a record as dicts and lists. ``sparse`` leaves out fields that are None or empty."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (tuple, list)):
        return [item if type(item) in _PLAIN else to_json(item, sparse=sparse) for item in value]
    if not is_dataclass(value):
        return {key: to_json(item, sparse=sparse) if is_dataclass(item) else item for key, item in value.items()}
    data = {}
    for name, key, _, _ in schemas.members(cast("Any", type(value))):
        item = getattr(value, name)
        data[key] = item if type(item) in _PLAIN else to_json(item, sparse=sparse)
    return {key: item for key, item in data.items() if item not in (None, [], {})} if sparse else data


def from_json(kind: type[T], data: Any, *, checked: bool = False) -> T:
    """Build a record, passing over unknown keys.

    ``checked`` is for users' files. It refuses what the record's schema would, fifty times as fast as jsonschema.
    """
    return cast("T", _reader(cast("Any", kind), checked)(data))


@functools.cache
def _reader(hint: Any, checked: bool) -> Reader:
    origin, args = get_origin(hint), get_args(hint)
    bare = args[0] if origin is Annotated else hint
    if origin in schemas.UNIONS:
        read = _reader(args[0], checked)
        return lambda data: None if data is None else read(data)
    if is_dataclass(hint):
        return _record(hint, checked)
    if get_origin(bare) in (tuple, list):
        return _sequence(get_origin(bare), _reader(get_args(bare)[0], checked), schemas.of(hint) if checked else {})
    if origin in (Mapping, dict):
        return _mapping(_reader(args[1], checked))
    read = _scalar(schemas.of(hint) if checked else {})
    return (lambda data: read(_whole(data))) if bare is int else read


def _record(kind: Any, checked: bool) -> Reader:
    members = schemas.members(kind)
    readers = [(member.key, member.name, _reader(member.hint, checked)) for member in members]
    required = {member.key for member in members if member.required}

    def read(data: Any) -> Any:
        if not isinstance(data, dict):
            raise Misfit("type")
        if not data.keys() >= required:
            raise Misfit("required")
        values = {}
        try:
            for key, name, reader in readers:
                if key in data:
                    values[name] = reader(data[key])
        except Misfit as misfit:
            raise misfit.inside(key) from None
        return kind(**values)

    return read


def _sequence(kind: Any, read_item: Reader, schema: schemas.Schema) -> Reader:
    is_float = schema.get("items", {}).get("type") == ["number"]
    least = schema.get("minItems", 0)
    most = schema.get("maxItems", float("inf"))

    def read(data: Any) -> Any:
        if not isinstance(data, (list, tuple)):
            raise Misfit("type")
        if not least <= len(data) <= most:
            raise Misfit("minItems" if len(data) < least else "maxItems")
        items: list[Any] = []
        try:
            for start in range(0, len(data), _BLOCK):
                block = data[start : start + _BLOCK]
                items.extend(block if is_float and _all_fit(block, read_item) else map(read_item, block))
        except Misfit as misfit:
            raise misfit.inside(len(items)) from None
        return kind(items)

    return read


def _all_fit(block: Any, read_item: Reader) -> bool:
    """Samples come by the million, and are within their bounds if the least and the most are."""
    if set(map(type, block)) != {float} or math.isnan(sum(block)):
        return False
    try:
        read_item(min(block))
        read_item(max(block))
    except Misfit:
        return False
    return True


def _mapping(read_item: Reader) -> Reader:
    def read(data: Any) -> Any:
        if not isinstance(data, dict):
            raise Misfit("type")
        items = {}
        try:
            for key, item in data.items():
                items[key] = read_item(item)
        except Misfit as misfit:
            raise misfit.inside(key) from None
        return items

    return read


def _scalar(schema: schemas.Schema) -> Reader:
    kinds = {kind for name in schema.get("type", ()) for kind in _TYPES[name]}
    tests = [(keyword, _TESTS[keyword], wanted) for keyword, wanted in schema.items() if keyword != "type"]

    def read(data: Any) -> Any:
        if kinds and type(data) not in kinds:
            raise Misfit("type")
        for keyword, test, wanted in tests:
            if not test(data, wanted):
                raise Misfit(keyword if data == data else "type")  # NaN is no number.
        return data

    return read


def _whole(value: Any) -> Any:
    """To a schema, as to pandas and jq, 1.0 is an integer."""
    return int(value) if type(value) is float and value.is_integer() else value
