"""Guessing which baseline entry a new or changed benchmark used to be."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .. import secrets
from ..errors import nearest
from ..gate.judgement import Judgement
from ..records import AnyEntry, Workload
from . import real_files

MOST_TWINS = 200
_GONE = object()


class Guess(NamedTuple):
    words: str = ""
    was: str | None = None


class Renames:
    def __init__(self, entries: Mapping[str, AnyEntry], root: Path) -> None:
        self._entries = entries
        self._root = root
        self.collected: set[str] = set()
        """Every test id in the files that were collected, selected or not."""

    @functools.cached_property
    def _twins(self) -> dict[tuple[str, object], list[str]]:
        """The ids of each workload: by their function, by their test, and of those that are gone."""
        groups = defaultdict(list)
        for key, entry in self._entries.items():
            for group in (_without_case(key), _GONE if key in self._gone else self._test_of(key)):
                groups[_fingerprint(entry.workload), group].append(key)
        return groups

    @functools.cached_property
    def _gone(self) -> set[str]:
        files = {test.partition("::")[0] for test in self.collected}

        @functools.cache
        def checked(file: str) -> bool:
            return file in files or not (self._root / file).exists()

        return {key for key in self._entries if checked(key.partition("::")[0]) and not self._test_of(key)}

    def _test_of(self, key: str) -> str | None:
        return next((test for test in (key, key.rpartition("::")[0]) if test in self.collected), None)

    def about(self, name: str, workload: Workload, judgement: Judgement, against: str | None) -> Guess:
        if against or judgement.timed.verdict not in ("new", "incomparable"):
            return Guess()
        return self._guess(name, workload, is_new=name not in self._entries)

    @real_files.in_reach()
    def _guess(self, name: str, workload: Workload, *, is_new: bool) -> Guess:
        fingerprint = _fingerprint(workload)

        def twins(group: object) -> list[str]:
            return [key for key in self._twins.get((fingerprint, group), [])[:MOST_TWINS] if key != name]

        moved = next(iter(twins(_without_case(name))), None)
        if workload.params and moved:
            words = f"these parameters were recorded as {_name(moved, name)} (explicit ids survive reordering)"
            return Guess(words, moved if is_new else None)
        if not is_new:
            return Guess()
        # A test that has gone comes first; failing that, another of this test's own measurements.
        old = nearest(name, twins(_GONE), cutoff=0.0) or nearest(name, twins(self._test_of(name)), cutoff=0.93)
        return Guess(f"renamed from {_name(old, name)}?", old) if old else Guess()


def _fingerprint(workload: Workload) -> str:
    return repr((sorted((name, secrets.comparable(each)) for name, each in workload.params.items()), workload.inputs))


def _without_case(key: str) -> tuple[str, str]:
    return key.partition("[")[0], key.rpartition("]")[2] if "[" in key else ""


def _name(key: str, beside: str) -> str:
    return key.removeprefix(beside.partition("::")[0] + "::")
