"""What has changed outside the project's files. Both sides of a race in one environment share it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..records import Entry
from .evidence import Case, Heat
from .noise import Noise

MAX_NAMED = 3
MARGIN = 0.1
"""Added to the limit of a benchmark that follows the machine, before it may fail with no change to the project."""
OPTIONS = "the project's own options differ from the baseline's"


def versions(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Words for each that differs, torch first. One that only a side knows of may be another test's."""
    names = sorted((name for name in old if new.get(name, old[name]) != old[name]), key=lambda name: name != "torch")
    return {name: f"{name} {old[name]} -> {new[name]}" for name in names}


def shortened(changes: Sequence[str]) -> str:
    return ", ".join(changes[:MAX_NAMED]) + f" and {len(changes) - MAX_NAMED} more" * (len(changes) > MAX_NAMED)


def changes(case: Case, heats: Sequence[Heat] = ()) -> list[str]:
    """Since the baseline, less what these heats ran as the baseline had it."""
    if case.entry is None:
        return []
    baseline, raced = case.entry.baseline, (heats[-1].old_versions if heats else None) or {}
    old, then, now = baseline.all_versions, baseline.sources, case.sources
    found = [text for name, text in versions(old, case.versions).items() if raced.get(name) != old[name]]
    return found + [OPTIONS] * bool(then and now and then.watched and then.options != now.options)


def is_left_out(case: Case, heats: Sequence[Heat]) -> bool:
    """Whether the two sides of these heats differed in the project's files alone."""
    return changes(case) == changes(case, heats)


def slowed(entry: Entry, ratio: float) -> Entry:
    """As it would stand after a slowdown that a race has shown. What stored numbers find beyond that, it has not."""
    baseline = entry.baseline
    baseline = replace(baseline, median_s=baseline.median_s * ratio, low_s=baseline.low_s and baseline.low_s * ratio)
    return replace(entry, baseline=baseline, runs_s=tuple(each * ratio for each in entry.runs_s))


def race_is_pointless(case: Case) -> bool:
    elsewhere = case.settings.race_python and (case.against or changes(case))
    return case.same_files and case.settings.confirm in ("auto", "rerun") and not elsewhere


def limit(case: Case, expected: Noise) -> float:
    return case.settings.tolerance + MARGIN * expected.follows_machine
