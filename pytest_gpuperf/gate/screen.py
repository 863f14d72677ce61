"""What can be said before any time is compared: spoiled, new, or a different workload."""

from __future__ import annotations

from collections.abc import Mapping

from ..records import Entry, Note, Workload
from .judgement import Judgement

LIBRARIES = ("torch", "triton", "cuda", "rocm")


def unmatched(entry: Entry | None, workload: Workload) -> Judgement:
    """The judgement on a benchmark that has no entry, or one for another workload."""
    if entry is None:
        return Judgement("no-baseline", "not gated")
    return Judgement("workload-changed", "not gated; " + ", ".join(differences(entry.workload, workload)))


def spoiled(notes: tuple[Note, ...]) -> Judgement:
    spoilers = tuple(note for note in notes if note.spoils)
    return Judgement("spoiled", "; ".join(note.text for note in spoilers), notes=spoilers)


def differences(old: Workload, new: Workload) -> list[str]:
    absent = "(none)"
    pairs: list[tuple[str, object, object]] = [("method", old.method, new.method), ("l2", old.l2, new.l2)]
    if not (old.imported or new.imported):
        pairs += [
            (name, old.params.get(name, absent), new.params.get(name, absent)) for name in {**old.params, **new.params}
        ]
        pairs += [
            ("inputs", " ".join(old.inputs) or absent, " ".join(new.inputs) or absent),
            ("threads", old.threads, new.threads),
        ]
    return [f"{name} {before} -> {after}" for name, before, after in pairs if before != after]


def changed_library(old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    """A library that differs, so that a race would not run the code that the baseline measured."""
    return next((name for name in LIBRARIES if name in old and old[name] != new.get(name, old[name])), None)


def version_notes(old: Mapping[str, str], new: Mapping[str, str]) -> list[Note]:
    changes = [f"{name} {old[name]} -> {new[name]}" for name in old if new.get(name, old[name]) != old[name]]
    return [Note("versions-changed", "compared across versions: " + ", ".join(changes))] if changes else []
