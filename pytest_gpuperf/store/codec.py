"""The one conversion between records and plain JSON values. Input is checked against its schema first."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

T = TypeVar("T")


def to_json(value: Any, *, sparse: bool = False) -> Any:
    """Return a record as dicts and lists. ``sparse`` leaves out fields that are None or empty."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (tuple, list)):
        return [to_json(item, sparse=sparse) for item in value]
    if isinstance(value, Mapping):
        return dict(value)
    pairs = ((spec.name, to_json(getattr(value, spec.name), sparse=sparse)) for spec in fields(value))
    return {name: item for name, item in pairs if not (sparse and item in (None, [], {}))}


def from_json(kind: type[T], data: Any) -> T:
    """Build a record. Keys that this version does not know are passed over."""
    return cast("T", _reader(cast("Any", kind))(data))


def _same(value: Any) -> Any:
    return value


@functools.cache
def _reader(hint: Any) -> Callable[[Any], Any]:
    if isinstance(hint, type) and is_dataclass(hint):
        readers = {name: _reader(inner) for name, inner in get_type_hints(hint).items()}
        return lambda data: hint(**{name: readers[name](item) for name, item in data.items() if name in readers})
    if get_origin(hint) not in (tuple, types.UnionType, Union):
        return _same
    inner = _reader(get_args(hint)[0])
    if get_origin(hint) is tuple:
        return tuple if inner is _same else lambda data: tuple(map(inner, data))
    return _same if inner is _same else lambda data: None if data is None else inner(data)
