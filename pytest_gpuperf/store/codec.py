"""The one conversion between records and plain JSON values. Input is checked against its schema first."""

import functools
import types
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")
_PLAIN = frozenset({type(None), str, int, float, bool})


def to_json(value: Any, *, sparse: bool = False) -> Any:
    """Return a record as dicts and lists. ``sparse`` leaves out fields that are None or empty."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (tuple, list)):
        return [item if type(item) in _PLAIN else to_json(item, sparse=sparse) for item in value]
    if not is_dataclass(value):
        return dict(value)
    pairs = [(key, getattr(value, name)) for key, name in _names(cast("Any", type(value))).items()]
    data = {name: item if type(item) in _PLAIN else to_json(item, sparse=sparse) for name, item in pairs}
    return {name: item for name, item in data.items() if item not in (None, [], {})} if sparse else data


@functools.cache
def _names(kind: Any) -> dict[str, str]:
    """Each field's name, by its key in a file."""
    return {spec.metadata.get("key", spec.name): spec.name for spec in fields(kind)}


def from_json(kind: type[T], data: Any) -> T:
    """Build a record. Keys that this version does not know are passed over."""
    return cast("T", _reader(cast("Any", kind))(data))


def _same(value: Any) -> Any:
    return value


def _whole(value: Any) -> Any:
    """To a schema, as to pandas and jq, 1.0 is an integer."""
    return int(value) if type(value) is float and value.is_integer() else value


@functools.cache
def _reader(hint: Any) -> Callable[[Any], Any]:
    if hint is int:
        return _whole
    if isinstance(hint, type) and is_dataclass(hint):
        readers = {name: _reader(inner) for name, inner in get_type_hints(hint).items()}
        names = _names(hint)
        return lambda data: hint(**{name: readers[name](data[key]) for key, name in names.items() if key in data})
    if get_origin(hint) not in (tuple, types.UnionType, Union):
        return _same
    inner = _reader(get_args(hint)[0])
    if get_origin(hint) is tuple:
        return tuple if inner is _same else lambda data: tuple(map(inner, data))
    return _same if inner is _same else lambda data: None if data is None else inner(data)
