"""From format 1 to format 2.

Files are migrated in memory. ``upgraded`` comes before the check of a file, so it cannot assume that any value has its
proper shape. ``with_findings`` comes after it.
"""

import functools
from dataclasses import is_dataclass, replace
from typing import Any, get_args, get_origin

from .. import stats
from ..gate import device_noise
from ..gate.entries import DISTURBED
from ..gate.findings import MEMORY_SLACK, grew
from ..notes import RETIRED_NOTES, RETIRED_REASONS
from ..records import EXCUSED, Entry, Finding, Reading, Result, Sources
from ..settings import Settings
from . import schemas
from .reading import table

Json = dict[str, Any]
_UNGATED = {"new": "no-baseline", "incomparable": "workload-changed"}


def upgraded(data: Any) -> Any:
    """Return any file's data in the current format. Only entries and results differ by more than the number."""
    if table(data).get("format") != 1 or data["format"] is True:
        return data
    new = data | {"format": 2}
    if entries := table(data, "entries"):
        new["entries"] = {key: _entry(old) if isinstance(old, dict) else old for key, old in entries.items()}
    if isinstance(results := data.get("results"), list):
        new["results"] = [_fitted(old, Result, "", {}) if isinstance(old, dict) else old for old in results]
    return new


def _entry(old: Json) -> Json:
    return _fitted({"unapproved" if key == "lapse" else key: value for key, value in old.items()}, Entry, "", {})


def _sources(old: Json) -> Json:
    new = dict(old)
    tracked = old.get("tracked")
    if tracked and isinstance(tracked, list):  # `hash` had untracked files that were not read, and no commit may hold.
        new |= {"hash": tracked[0], "hash_with_untracked": old.get("hash")}
    if old.get("made"):  # Which of its ignored files a later run should find is no longer known.
        new |= {"watched": None, "was_watched": old.get("watched")}
    return new


@functools.cache
def _hints(record: Any) -> Json:
    return {member.key: member.hint for member in schemas.members(record)}


def _fitted(data: Json, record: Any, place: str, retired: Json) -> Json:
    """Move each value that has no field any more into the ``retired`` of the nearest record with one, by its path."""
    hints = _hints(record)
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
        if not all(isinstance(item, dict) for item in value):
            return value
        return [_inside(item, inner, f"{place}{index}.", retired) for index, item in enumerate(value)]
    return _fitted(_sources(value) if inner is Sources else value, inner, place, retired)


def with_findings(old: Result) -> Result:
    """A result had no findings: only one verdict, and a reason that told what it was about."""
    if old.findings:
        return old
    retired = dict(old.retired)
    if old.reason in RETIRED_REASONS:
        retired["reason"] = old.reason
    retired |= {f"notes.{index}.code": note.code for index, note in enumerate(old.notes) if note.code in RETIRED_NOTES}
    notes = tuple(replace(note, code=RETIRED_NOTES.get(note.code, note.code)) for note in old.notes)
    result = replace(old, reason=RETIRED_REASONS.get(old.reason, old.reason), notes=notes, retired=retired)
    return replace(result, findings=_findings(result), best=result.best or _best(result))


def _best(result: Result) -> Reading | None:
    """Where later passes showed the first to have been disturbed, only their time was kept."""
    if result.interval or not result.new_s or result.time_s <= DISTURBED * result.new_s:
        return None
    first = stats.reading_of(result)
    probes_s = first.probes_s if device_noise.is_device_time(first) else {}  # A CPU's describe the disturbed minute.
    return Reading(median_s=result.new_s, jitter=first.jitter, cpu_share=first.cpu_share, probes_s=probes_s)


def _findings(result: Result) -> tuple[Finding, ...]:
    waiver: Any = result.reason if result.reason in EXCUSED else None
    limit = 1 + (Settings.tolerance if result.tolerance is None else result.tolerance)
    stated = Finding(kind="time", verdict=result.verdict, reason=result.reason, detail=result.detail, waiver=waiver)
    timed = replace(stated, old=result.old_s, new=result.new_s, interval=result.interval, limit=limit)
    if result.verdict in _UNGATED:
        return (replace(stated, reason=_UNGATED[result.verdict]),)
    if result.reason == "unreliable":
        return (stated,)
    if result.reason == "budget":
        budget = replace(stated, kind="budget", new=result.new_s)
        return (_overwritten_time(result, limit), budget) if result.baseline_s else (budget,)
    if result.min_speedup:
        return (replace(timed, kind="speedup", limit=1 / result.min_speedup),)
    memory = _memory(result, waiver)
    if result.reason == "launch":
        return (_overwritten_time(result, limit), replace(stated, kind="launch"), *memory)
    if result.reason == "memory" or (waiver and memory and (result.ratio or 1) <= limit):
        return (_overwritten_time(result, limit), *(memory or [replace(stated, kind="memory")]))
    witness = "race" if result.interval else "stored"
    return (replace(timed, reason=witness if waiver else result.reason, main_ratio=result.main_ratio), *memory)


def _overwritten_time(result: Result, limit: float) -> Finding:
    """The verdict on something else took the place of that on time, so only the two times are known."""
    old_s = result.old_s or result.baseline_s
    new_s = result.new_s or result.time_s
    finding = Finding(kind="time", verdict="inconclusive", reason="noisy", old=old_s, new=new_s, limit=limit)
    return replace(finding, verdict="unchanged", reason="stored") if old_s and new_s <= old_s * limit else finding


def _memory(result: Result, waiver: Any) -> tuple[Finding, ...]:
    tolerance = Settings.memory_tolerance if result.memory_tolerance is None else result.memory_tolerance
    if not grew(result.baseline_bytes, result.peak_bytes, tolerance):
        return ()
    old = max(result.baseline_bytes or 0, MEMORY_SLACK)
    grown = Finding(kind="memory", verdict="slower", reason="memory", old=old, new=result.peak_bytes)
    return (replace(grown, limit=1 + tolerance, waiver=waiver),)
