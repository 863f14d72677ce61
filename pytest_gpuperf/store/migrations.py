"""From format 1 to format 2. Nothing else knows format 1.

Files are migrated in memory, before they are checked, so nothing here may assume that a value has its proper shape.
"""

from dataclasses import is_dataclass
from typing import Any, get_args, get_origin

from ..records import Entry, Result, Sources
from . import schemas
from .reading import table

Json = dict[str, Any]


def upgraded(data: Any) -> Any:
    """Return any file's data in the current format. Only entries and results differ by more than the number."""
    if table(data).get("format") != 1 or data["format"] is True:
        return data
    new = data | {"format": 2}
    if entries := table(data, "entries"):
        new["entries"] = {key: _entry(old) if isinstance(old, dict) else old for key, old in entries.items()}
    if isinstance(results := data.get("results"), list):
        new["results"] = [_result(old) if isinstance(old, dict) else old for old in results]
    return new


def _entry(old: Json) -> Json:
    return _fitted({"unapproved" if key == "lapse" else key: value for key, value in old.items()}, Entry, "", {})


def _result(old: Json) -> Json:
    return _fitted(old, Result, "", {})


def _sources(old: Json) -> Json:
    new = dict(old)
    tracked = old.get("tracked")
    if tracked and isinstance(tracked, list):  # `hash` had untracked files that were not read, and no commit may hold.
        new |= {"hash": tracked[0], "hash_with_untracked": old.get("hash")}
    if old.get("made"):  # Which of its ignored files a later run should find is no longer known.
        new |= {"watched": None, "was_watched": old.get("watched")}
    return new


def _fitted(data: Json, record: Any, place: str, retired: Json) -> Json:
    """Move each value that has no field any more into the ``retired`` of the nearest record with one, by its path."""
    hints = {member.key: member.hint for member in schemas.members(record)}
    if "retired" in hints:
        place = ""
        retired = {}
    kept = {}
    for key, value in data.items():
        if key in hints:
            kept[key] = _inside(value, hints[key], f"{place}{key}.", retired)
        elif value is not None:
            retired[place + key] = value
    return kept | {"retired": retired} if retired and "retired" in hints else kept


def _inside(value: Any, hint: Any, place: str, retired: Json) -> Any:
    if not isinstance(value, (dict, list)):
        return value
    inner = get_args(hint)[0] if get_origin(hint) in (tuple, *schemas.UNIONS) else hint
    if not is_dataclass(inner):
        return value
    if isinstance(value, list):
        return [_inside(item, inner, f"{place}{index}.", retired) for index, item in enumerate(value)]
    return _fitted(_sources(value) if inner is Sources else value, inner, place, retired)
