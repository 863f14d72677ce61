"""How a measurement differs from its baseline: in what it measures, and in its environment."""

from collections.abc import Mapping
from dataclasses import replace

from .. import secrets, units
from ..errors import MissingTest, NoRace, NoTime, OtherWorkload
from ..records import Baseline, Finding, Kind, Sources, Workload
from .case import Case, CountCase, Trial

LIBRARIES = ("torch", "triton", "cuda", "rocm")
MAX_NAMED = 3
ABSENT = "(none)"
IGNORED = "<ignored files>"
OPTIONS = "<options>"


def finding(case: Case | CountCase) -> Finding | None:
    """Why there is nothing to compare it with, if that is so."""
    kind: Kind = "time" if isinstance(case, Case) else "work"
    if case.entry is None:
        return None if case.against else Finding(kind=kind, verdict="new", reason="no-baseline", detail="not gated")
    changes = "device " + " -> ".join(case.devices) if case.devices else workload(case.entry.workload, case.workload)
    if not changes:
        return None
    return Finding(kind=kind, verdict="incomparable", reason="workload-changed", detail=f"not gated; {changes}")


def not_raced(case: Case | CountCase, kind: Kind, cause: NoRace, words: str) -> Finding:
    """``against`` could not be run. Unless it was named or time ran out, the benchmark just lacks a baseline."""
    if isinstance(cause, OtherWorkload):
        return Finding(kind=kind, verdict="incomparable", reason="workload-changed", detail=f"not gated; {cause}")
    if isinstance(cause, MissingTest) or not (case.is_named or isinstance(cause, NoTime)):
        return Finding(kind=kind, verdict="new", reason="no-baseline", detail=f"not gated; {cause}")
    return Finding(kind=kind, verdict="inconclusive", reason="not-confirmed", detail=f"{words}: {cause}")


def workload(old: Workload, new: Workload) -> str:
    pairs: list[tuple[str, object, object]] = [("method", old.method, new.method), ("l2", old.l2, new.l2)]
    if not (old.imported or new.imported):
        names = {**old.params, **new.params}
        given = ((name, old.params.get(name, ABSENT), new.params.get(name, ABSENT)) for name in names)
        pairs += [(name, a, b) for name, a, b in given if a != b and secrets.comparable(a) != secrets.comparable(b)]
        # An entry that lists no arrays may be from before they were recorded.
        now = tensors_alone(new).inputs if tensors_alone(old) == old else new.inputs
        pairs.append(("inputs", " ".join(old.inputs) or ABSENT, " ".join(now) or ABSENT))
        pairs.append(("threads", old.threads, new.threads))
    if old.world_size:  # An entry without one may be from before it was recorded.
        pairs.append(("world size", old.world_size, new.world_size or ABSENT))
        pairs.append(("back end", old.backend or ABSENT, new.backend or ABSENT))
    return ", ".join(f"{name} {before} -> {after}" for name, before, after in pairs if before != after)


def tensors_alone(workload: Workload) -> Workload:
    return replace(workload, inputs=tuple(each for each in workload.inputs if ":" not in each))


def environment(
    baseline: Baseline, now_versions: Mapping[str, str], now_settings: Mapping[str, str], now: Sources | None
) -> dict[str, str]:
    """Words for all that differs outside the project's tracked files, by name."""
    found = versions(baseline.all_versions, now_versions)
    if baseline.environment and now_settings:
        for name in sorted({*baseline.environment, *now_settings}):
            before, after = baseline.environment.get(name, ABSENT), now_settings.get(name, ABSENT)
            if before != after:
                found[name] = f"{name} {before} -> {after}"
    then = baseline.sources
    if then and now and (names := now.changed_ignored(then)):
        found[IGNORED] = f"{units.some(names, MAX_NAMED)} has changed"
    if then and now and then.watched and then.options != now.options:
        found[OPTIONS] = "the project's own options have changed"
    return found


def versions(old: Mapping[str, str], new: Mapping[str, str]) -> dict[str, str]:
    """Words for each that differs, torch first. One that only a side knows of may be another test's."""
    names = sorted((name for name in old if new.get(name, old[name]) != old[name]), key=lambda name: name != "torch")
    return {name: f"{name} {old[name]} -> {new[name]}" for name in names}


def counting_versions(all_versions: Mapping[str, str]) -> dict[str, str]:
    """Those that decide how a call counts. torch's builds for different devices have the same Python."""
    names = ("python", "torch", "triton", "cuda") if "target" in all_versions else ("python", "torch")
    return {name: all_versions[name].partition("+")[0] for name in names if name in all_versions}


def changed_library(old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Whether a library differs, so that the baseline's commit may no longer run."""
    return not versions(old, new).keys().isdisjoint(LIBRARIES)


def shared(case: Case, trial: Trial) -> list[str]:
    """What has changed, less what the old side of this trial had as the baseline had it."""
    if case.entry is None:
        return []
    baseline = case.entry.baseline
    restored = {name for name, old in (trial.old_versions or {}).items() if baseline.all_versions.get(name) == old}
    if (had := trial.old_environment) is not None:
        settings = case.environment.keys() - baseline.all_versions.keys() - {IGNORED, OPTIONS}
        restored |= {name for name in settings if baseline.environment.get(name) == had.get(name)}
    if case.settings.build_command and not trial.shared_file:
        restored.add(IGNORED)
    return [words for name, words in case.environment.items() if name not in restored]


def advice(case: Case) -> str:
    """What would let a race see the change in the environment."""
    assert case.entry is not None
    if not case.environment.keys().isdisjoint(case.entry.baseline.all_versions) and not case.settings.race_python:
        return "race_python would race the old environment"
    if IGNORED in case.environment and not case.settings.build_command:
        return "if that is a build, build_command would race the old one"
    return "no race can clear that, since both of its sides would share it"
