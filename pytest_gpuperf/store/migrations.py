"""From format 1 to format 2. Nothing else knows format 1.

Files are migrated in memory, before they are checked, so nothing here may assume that a value has its proper shape.
"""

from collections.abc import Mapping
from dataclasses import is_dataclass
from typing import Any, get_args, get_origin

from ..records import Sources
from . import schemas
from .reading import table

Json = dict[str, Any]


def upgraded(data: Any, record: Any = None) -> Any:
    """Return a file's data in the current format. ``record`` is the class that describes it, if one does."""
    if table(data).get("format") != 1 or data["format"] is True:
        return data
    if entries := table(data, "entries"):
        data = data | {"entries": {key: _entry(entry) for key, entry in entries.items()}}
    data = data | {"format": 2}
    return _set_aside(data, record, "", None)


def _entry(old: Any) -> Any:
    if "lapse" not in table(old):
        return old
    return {"unapproved" if key == "lapse" else key: value for key, value in old.items()}


def _sources(old: Json) -> Json:
    new = dict(old)
    tracked = old.get("tracked")
    if tracked and isinstance(tracked, list):  # `hash` had untracked files that were not read, and no commit may hold.
        new |= {"hash": tracked[0], "hash_with_untracked": old.get("hash")}
    if old.get("made"):  # Which of its ignored files a later run should find is no longer known.
        new["watched"] = None
    return new


def _set_aside(data: Any, hint: Any, place: str, retired: Json | None) -> Any:
    """Move each value that has no field any more into the ``retired`` of the nearest record with one, by its path."""
    origin, args = get_origin(hint), get_args(hint)
    if origin in schemas.UNIONS:
        return _set_aside(data, args[0], place, retired)
    if origin is tuple and is_dataclass(args[0]) and isinstance(data, list):
        return [_set_aside(item, args[0], f"{place}{index}.", retired) for index, item in enumerate(data)]
    if origin is Mapping and is_dataclass(args[1]) and isinstance(data, dict):
        return {key: _set_aside(item, args[1], f"{place}{key}.", retired) for key, item in data.items()}
    if is_dataclass(hint) and isinstance(data, dict):
        return _record(_sources(data) if hint is Sources else data, hint, place, retired)
    return data


def _record(data: Json, record: Any, place: str, retired: Json | None) -> Json:
    hints = {member.key: member.hint for member in schemas.members(record)}
    if "retired" in hints:
        place = ""
        retired = dict(table(data, "retired"))
    kept = {}
    for key, value in data.items():
        if key in hints or retired is None:
            is_nested = isinstance(value, (dict, list))
            kept[key] = _set_aside(value, hints.get(key), f"{place}{key}.", retired) if is_nested else value
        elif value is not None:
            retired[place + key] = value
    return kept | {"retired": retired} if retired and "retired" in hints else kept
