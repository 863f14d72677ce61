"""The way out for a result. Its free text loses its secrets here, before any file or page is made of it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .. import secrets
from ..records import Result, Unmeasured

_ANY_TEXT = ("detail", "cause", "changed", "graph_breaks", "group", "extra_info")


def result(given: Result) -> Result:
    known = secrets.known()
    return replace(
        given,
        findings=tuple(replace(each, detail=_masked(each.detail, known)) for each in given.findings),
        notes=tuple(replace(each, text=_masked(each.text, known)) for each in given.notes),
        **{name: _masked(getattr(given, name), known) for name in _ANY_TEXT},
    )


def unmeasured(given: Unmeasured) -> Unmeasured:
    return replace(given, why=secrets.masked(given.why))


def _masked(value: Any, known: tuple[str, ...], name: str = "") -> Any:
    if isinstance(value, str) and value:
        return secrets.MASK if secrets.is_secret_name(name) else secrets.masked(value, known)
    if isinstance(value, Mapping):
        return {_masked(key, known): _masked(each, known, key) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return type(value)(_masked(each, known, name) for each in value)
    return value
