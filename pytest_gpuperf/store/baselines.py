"""Baseline files: of times, one a device, and of counts, one a type of device. They are sorted, for git to merge."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from .. import units
from ..errors import GpuperfError
from ..gate import entries
from ..records import AnyEntry, CountEntry, DeviceInfo, Entry, Result, Run
from ..work import KEY_PREFIX
from . import formats, hardware, limits, reading, writing
from .codec import to_json
from .location import Location
from .reading import table

SHARED = ("distributions", "environment")
"""Most baselines have these in common, so a file has each set of values once, and baselines give its digest."""
Sets = Mapping[str, Mapping[str, str]]
_GAP = re.compile(r"[\s,:]*")


@dataclass(frozen=True, kw_only=True)
class BaselineFile:
    device: DeviceInfo
    distributions: Sets = field(default_factory=dict)
    environment: Sets = field(default_factory=dict)
    entries: Mapping[str, Entry]


@dataclass(frozen=True, kw_only=True)
class CountsFile:
    device: DeviceInfo
    entries: Mapping[str, CountEntry]


class Baselines(MutableMapping[str, AnyEntry]):
    """The entries of one file, by benchmark id. An entry that is not assigned to keeps its text when saved."""

    def __init__(self, path: Path, *, load: bool = True) -> None:
        self.path = path
        self.device: DeviceInfo | None = None
        self.changed = False
        self._entries: dict[str, AnyEntry] = {}
        self._outdated: set[str] = set()
        """Entries whose text in the file is not theirs any more."""
        self._sets: dict[str, dict[str, Mapping[str, str]]] = {name: {} for name in SHARED}
        self._text = ""
        try:
            if load and path.lstat():
                with _advising("delete it and record again with --gpuperf-update"):
                    self._parse(reading.read_text(path, limits.BASELINES), path)
        except FileNotFoundError:
            return
        except OSError as error:
            raise GpuperfError(f"cannot read {path}: {error.strerror}. Check the baselines setting") from None

    @classmethod
    def of(cls, raw: bytes | None, where: str) -> Baselines:
        """Baselines that are not in a file of their own. None gives empty ones."""
        found = cls(Path(os.devnull), load=False)
        if raw is not None:
            with _advising("delete it"):
                found._parse(reading.text_of(raw, where, limits.BASELINES), where)
        return found

    @classmethod
    def from_data(cls, data: Any, path: Path) -> Baselines:
        """Those of a file that has been parsed already."""
        found = cls(path, load=False)
        with _advising("delete it and record again with --gpuperf-update"):
            found._take_in(data, path)
        return found

    def _parse(self, text: str, where: reading.Where) -> None:
        self._text = text
        self._take_in(reading.parse(text, where), where)

    @reading.uncollected()
    def _take_in(self, written: Any, where: reading.Where) -> None:
        data = formats.current(written, "baseline", where)
        self._outdated = {key for key, entry in table(data, "entries").items() if entry != written["entries"][key]}
        limits.BASELINES.check_count("versions and flags", _write_out_sets(data), where)
        is_counts = str(table(data, "device").get("key")).startswith(KEY_PREFIX)
        record: Any = CountsFile if is_counts else BaselineFile
        stored = formats.read(record, data, "baseline", where)
        self.device = stored.device
        self._entries = dict(stored.entries)
        self._sets = {name: dict(getattr(stored, name, {})) for name in SHARED}

    def __getitem__(self, key: str) -> AnyEntry:
        return self._entries[key]

    def __setitem__(self, key: str, entry: AnyEntry) -> None:
        if self.get(key) != entry:
            self._entries[key] = entry
            self._outdated.add(key)
            self.changed = True

    def __delitem__(self, key: str) -> None:
        del self._entries[key]
        self.changed = True

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def timed(self, key: str) -> Entry | None:
        return entry if isinstance(entry := self.get(key), Entry) else None

    def counted(self, key: str) -> CountEntry | None:
        return entry if isinstance(entry := self.get(key), CountEntry) else None

    def take(self, run: Run, results: Iterable[Result], policy: entries.Policy) -> list[entries.Change]:
        if not (self.device and self.device.facts):
            self.device = hardware.header(run.device)
        return entries.apply(self, results, policy)

    def dumps(self) -> str:
        head = _members(self._text.replace("\r\n", "\n"))
        kept = _members(head.pop("entries").value) if head else {}
        lines = [
            self._line(key) if key in self._outdated else kept[key].text for key in sorted(self, key=units.in_order)
        ]
        parts = {key: member.text for key, member in head.items() if key not in SHARED}
        parts["format"] = _member("format", formats.NUMBERS["baseline"])
        if not head or (self.device and self.device.facts and "facts" not in json.loads(head["device"].value)):
            parts["device"] = _member("device", self.device)
        for name, sets in self._sets.items():
            named = re.findall(rf'"{name}"\s*:\s*"(\w+)"', "".join(lines))
            if used := sorted(sets.keys() & named):
                parts[name] = _spaced(name, [_member(digest, sets[digest]) for digest in used])
        text = "{\n" + ",\n".join([*parts.values(), _spaced("entries", lines)]) + "\n}\n"
        text = text.replace("\n", "\r\n") if "\r\n" in self._text else text
        self._check(text.encode("utf-8", "backslashreplace"))
        return text

    def _check(self, raw: bytes) -> None:
        """Nothing is written that could not be read again."""
        where = "nothing was saved, since the new file"
        reading.text_of(raw, where, limits.BASELINES)
        limits.BASELINES.check_count("benchmarks", len(self), where)
        shared = sum(len(getattr(entry.baseline, name, ())) for entry in self.values() for name in SHARED)
        limits.BASELINES.check_count("versions and flags", shared, where)

    def _line(self, key: str) -> str:
        entry = to_json(self[key], sparse=True)
        if self.counted(key):
            return _laid_out(key, entry)
        for name in SHARED:
            if values := entry["anchor"].get(name):
                digest = hashlib.sha256(ascii(sorted(values.items())).encode()).hexdigest()[:8]
                entry["anchor"][name] = digest
                self._sets[name][digest] = values
        return _member(key, entry)


@contextlib.contextmanager
def _advising(last_resort: str) -> Iterator[None]:
    try:
        yield
    except reading.BadFile as error:
        raise reading.BadFile(f"{error}. Mend it, restore it from git, or {last_resort}") from None


def _laid_out(key: str, entry: dict[str, Any]) -> str:
    """An entry of counts has a line for its totals, each launch and each line of source, for a diff to show."""
    baseline = entry.pop("baseline")
    work = baseline.pop("work")
    lists = {name: work.pop(name, ()) for name in ("launches", "lines")}
    laid_out = {name: ",".join(f"\n    {json.dumps(each)}" for each in items) for name, items in lists.items()}
    launches = f', "launches": [{laid_out["launches"]}\n  ]' if lists["launches"] else ""
    rows = (
        f"{json.dumps(key)}: {json.dumps(entry)[:-1]},",
        f'  "baseline": {json.dumps(baseline)[:-1]}{"," if baseline else ""}',
        f'  "work": {json.dumps({"counts": {}} | work)[:-1]}{launches}, "lines": [{laid_out["lines"]}',
        "  ]}}}",
    )
    return "\n".join(rows)


def _write_out_sets(data: Any) -> int:
    """Replace each digest with the set that it names, in data that has yet to be checked. Counts their values."""
    count = 0
    for entry in table(data, "entries").values():
        baseline = table(entry, "anchor")
        for name in SHARED:
            if isinstance(digest := baseline.get(name), str):
                baseline[name] = table(data, name, digest)
                count += len(baseline[name])
                if not baseline[name]:  # A merge has dropped it, so what the test depended on is not known in full.
                    table(baseline, "sources").pop("watched", None)
    return count


def _member(key: str, value: object) -> str:
    return f"{json.dumps(key)}: {json.dumps(to_json(value, sparse=True), allow_nan=False)}"


def _spaced(key: str, members: list[str]) -> str:
    """The blank lines let git merge changes to neighbours."""
    return f'"{key}": {{\n\n' + ",\n\n".join(members) + "\n\n}"


class _Member(NamedTuple):
    text: str
    value: str


def _members(text: str) -> dict[str, _Member]:
    """Split the text of a valid JSON object into that of each member."""

    def skip(position: int) -> int:
        return match.end() if (match := _GAP.match(text, position)) else position

    decoder = json.JSONDecoder()
    found = {}
    start = skip(text.find("{") + 1)
    while text.startswith('"', start):
        key, end = decoder.raw_decode(text, start)
        middle = skip(end)
        end = decoder.raw_decode(text, middle)[1]
        found[key] = _Member(text[start:end], text[middle:end])
        start = skip(end)
    return found


@contextlib.contextmanager
def editing(place: Location, device_key: str) -> Iterator[Baselines]:
    """Load, change and save a file under its folder's lock, so that updates made at the same time all land."""
    assert place.folder is not None
    with writing.locked(place.folder):
        baselines = Baselines(place.file(device_key))
        yield baselines
        if baselines.changed:
            writing.write_text(baselines.path, baselines.dumps())
