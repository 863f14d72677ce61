"""Baseline files: one a device, sorted, one line an entry."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, MutableMapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import units
from ..errors import GpuperfError
from ..gate import entries
from ..records import DeviceInfo, Entry, Result, Run
from . import formats, hardware, reading, writing
from .codec import to_json

_GAP = re.compile(r"[\s,:]*")


@dataclass(frozen=True, kw_only=True)
class BaselineFile:
    device: DeviceInfo
    distributions: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    entries: Mapping[str, Entry]


class Baselines(MutableMapping[str, Entry]):
    """The entries of one file, by benchmark id. An entry that is not assigned to keeps its text when saved."""

    def __init__(self, path: Path, *, load: bool = True) -> None:
        self.path = path
        self.device: DeviceInfo | None = None
        self.changed = False
        self._entries: dict[str, Entry] = {}
        self._assigned: set[str] = set()
        self._distributions: dict[str, Mapping[str, str]] = {}
        """Each set of versions is stored once, and baselines name it."""
        self._text = ""
        try:
            if load and path.lstat():
                self._parse(reading.read_bytes(path), path, "delete it and record again with --gpuperf-update")
        except FileNotFoundError:
            return
        except OSError as error:
            raise GpuperfError(f"cannot read {path}: {error.strerror}. Check the baselines setting") from None

    @classmethod
    def of(cls, raw: bytes | None, where: str) -> Baselines:
        """Baselines that are not in a file of their own. None gives empty ones."""
        found = cls(Path(os.devnull), load=False)
        if raw is not None:
            found._parse(raw, where, "delete it")
        return found

    def _parse(self, raw: bytes, where: reading.Where, last_resort: str) -> None:
        try:
            self._text, data = reading.parse(raw, where)
            stored = formats.read(BaselineFile, _written_out(data), "baseline", where)
        except reading.BadFile as error:
            raise reading.BadFile(f"{error}. Mend it, restore it from git, or {last_resort}") from None
        self.device = stored.device
        self._entries = dict(stored.entries)
        self._distributions = dict(stored.distributions)

    def __getitem__(self, key: str) -> Entry:
        return self._entries[key]

    def __setitem__(self, key: str, entry: Entry) -> None:
        if self.get(key) != entry:
            self._entries[key] = entry
            self._assigned.add(key)
            self.changed = True

    def __delitem__(self, key: str) -> None:
        del self._entries[key]
        self.changed = True

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def take(self, run: Run, results: Iterable[Result], policy: entries.Policy) -> list[entries.Change]:
        if not (self.device and self.device.facts):
            self.device = hardware.header(run.device)
        return entries.apply(self, results, policy)

    def dumps(self) -> str:
        old = self._text.replace("\r\n", "\n")
        members = _members(old)
        kept = _members(members.pop("entries")[1]) if members else {}
        lines = [
            self._line(key) if key in self._assigned else "".join(kept[key]) for key in sorted(self, key=units.in_order)
        ]
        members.pop("distributions", None)
        if members and self.device and self.device.facts and "facts" not in json.loads(members["device"][1]):
            members["device"] = (_member("device", self.device), "")
        head = ["".join(member) for member in members.values()]
        head = head or [_member("format", formats.NUMBERS["baseline"]), _member("device", self.device)]
        used = set(re.findall(r'"distributions"\s*:\s*"(\w+)"', "".join(lines))) & self._distributions.keys()
        if sets := ",\n\n".join(_member(name, self._distributions[name]) for name in sorted(used)):
            head.append(f'"distributions": {{\n\n{sets}\n\n}}')
        # The blank lines let git merge changes to neighbouring entries.
        text = "{\n" + ",\n".join(head) + ',\n"entries": {\n\n' + ",\n\n".join(lines) + "\n\n}\n}\n"
        return text.replace("\n", "\r\n") if old != self._text else text

    def _line(self, key: str) -> str:
        entry = to_json(self[key], sparse=True)
        if versions := entry["anchor"].get("distributions"):
            name = entry["anchor"]["distributions"] = hashlib.sha256(
                ascii(sorted(versions.items())).encode()
            ).hexdigest()[:8]
            self._distributions[name] = versions
        return _member(key, entry)


def _written_out(data: Any) -> Any:
    """Give each baseline the set of versions that it names. The data has yet to be checked."""
    for entry in reading.table(data, "entries").values():
        baseline = reading.table(entry, "anchor")
        if isinstance(name := baseline.get("distributions"), str):
            baseline["distributions"] = reading.table(data, "distributions", name)
            if not baseline["distributions"]:  # A merge has dropped them.
                reading.table(baseline, "sources").pop("watched", None)
    return data


def _member(key: str, value: object) -> str:
    return f"{json.dumps(key)}: {json.dumps(to_json(value, sparse=True), allow_nan=False)}"


def _members(text: str) -> dict[str, tuple[str, str]]:
    """Split valid JSON object text into each member's own text: that up to its value, and the value."""
    decoder, found = json.JSONDecoder(), {}

    def skip(position: int) -> int:
        return match.end() if (match := _GAP.match(text, position)) else position

    start = skip(text.find("{") + 1)
    while text.startswith('"', start):
        key, end = decoder.raw_decode(text, start)
        middle = skip(end)
        end = decoder.raw_decode(text, middle)[1]
        found[key] = (text[start:middle], text[middle:end])
        start = skip(end)
    return found


@contextlib.contextmanager
def editing(path: Path) -> Iterator[Baselines]:
    """Load, change and save a file under a lock, so that updates made at the same time all land."""
    with writing.locked(path.parent):
        yield (baselines := Baselines(path))
        if baselines.changed:
            writing.write_text(path, baselines.dumps())
