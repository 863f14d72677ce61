"""JSON Schemas, made from the annotations of records, and what is wrong by one, in plain words."""

import functools
import json
import reprlib
import sys
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import MISSING, fields
from importlib import resources
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

Schema = dict[str, Any]
UNIONS = (types.UnionType, Union)
SCALARS: dict[Any, Schema] = {
    str: {"type": ["string"]},
    bool: {"type": ["boolean"]},
    int: {"type": ["integer"]},
    float: {"type": ["number"], "minimum": -sys.float_info.max, "maximum": sys.float_info.max},
}
_DEMANDS = {
    "enum": "be one of {}",
    "const": "be {}",
    "minimum": "be bigger than or equal to {}",
    "exclusiveMinimum": "be bigger than {}",
    "maximum": "be smaller than or equal to {}",
    "minItems": "contain at least {} items",
    "maxItems": "contain at most {} items",
    "pattern": "match the pattern {}",
}


class Member(NamedTuple):
    """A field of a record, as a file has it."""

    name: str
    key: str
    hint: Any
    required: bool


@functools.cache
def members(record: Any) -> tuple[Member, ...]:
    hints = get_type_hints(record, include_extras=True)
    return tuple(
        Member(
            name=spec.name,
            key=spec.metadata.get("key", spec.name),
            hint=hints[spec.name],
            required=spec.default is MISSING and spec.default_factory is MISSING,
        )
        for spec in fields(record)
    )


def of(hint: Any) -> Schema:
    """The extras of an ``Annotated`` are pairs of a JSON Schema keyword and its value."""
    origin, args = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return of(args[0]) | {keyword: list(rule) if isinstance(rule, tuple) else rule for keyword, rule in args[1:]}
    if origin is Literal:
        return {"enum": list(args)}
    if origin in UNIONS:
        (inner,) = (each for each in args if each is not types.NoneType)
        return _or_null(of(inner))
    if origin in (tuple, list):
        return {"type": ["array"], "items": of(args[0])}
    if origin in (Mapping, dict):
        return {"type": ["object"], "additionalProperties": of(args[1])}
    if hasattr(hint, "__dataclass_fields__"):
        return {
            "type": ["object"],
            "required": [member.key for member in members(hint) if member.required],
            "properties": {member.key: of(member.hint) for member in members(hint)},
        }
    return {} if hint is Any else SCALARS[hint]


def _or_null(schema: Schema) -> Schema:
    nulls = {"type": "null", "enum": None}
    return schema | {keyword: [*schema[keyword], null] for keyword, null in nulls.items() if keyword in schema}


@functools.cache
def written(kind: str) -> Schema:
    """The schema that is shipped for a kind of file."""
    return dict(json.loads(resources.files("pytest_gpuperf").joinpath(f"schemas/{kind}.schema.json").read_bytes()))


@functools.cache
def _validator() -> Any:
    """To jsonschema's own, NaN is a number within any bounds."""
    import jsonschema

    usual = jsonschema.Draft7Validator
    checker = usual.TYPE_CHECKER.redefine("number", lambda _, value: type(value) in (int, float) and value == value)
    return jsonschema.validators.extend(usual, type_checker=checker)  # type: ignore[no-untyped-call]


def faults(data: Any, schema: Schema) -> Iterator[str]:
    for error in _validator()(schema).iter_errors(data):
        yield _fault(data, error.absolute_path, error.instance, error.validator, error.validator_value)


def fault_at(data: Any, schema: Schema, steps: Sequence[str | int], keyword: str) -> str:
    """For a fault whose place is known. jsonschema would take a minute to find it in a large file."""
    found = data
    for step in steps:
        found = found[step]
        schema = schema.get("items", schema.get("additionalProperties", schema.get("properties", {}).get(step)))
    return _fault(data, steps, found, keyword, schema[keyword])


def _fault(data: Any, steps: Iterable[str | int], found: Any, keyword: str, wanted: Any) -> str:
    value = "" if isinstance(found, dict) else f" is {reprlib.repr(found)}, and"
    return f"{_place(data, steps)}{value} must {_demand(keyword, wanted, found)}"


def _place(data: Any, steps: Iterable[str | int]) -> str:
    """A benchmark in a list goes by its name."""
    place = ""
    for step in steps:
        data = data[step]
        name = data.get("id", data.get("fullname")) if isinstance(data, dict) else None
        label = name if isinstance(name, str) else step
        place += f".{step}" if isinstance(step, str) else f"[{label}]"
    return place.removeprefix(".") or "it"


def _demand(keyword: str, wanted: Any, found: Any) -> str:
    if keyword == "required":
        return f"contain {[key for key in wanted if key not in found]}"
    if keyword == "type":
        return "be " + (wanted if isinstance(wanted, str) else " or ".join(wanted))
    return _DEMANDS[keyword].format(wanted)
