"""Whether there is a baseline, and whether it measured the same thing."""

from collections.abc import Mapping
from dataclasses import replace

from ...records import Workload
from ..evidence import Case, Evidence
from ..judgement import Judgement, reason

NO_BASELINE = reason("no-baseline", "new", "The device's baseline file has no entry for it")
CHANGED = reason(
    "workload-changed", "incomparable", "Parameters, inputs, method, L2 mode, threads, world size or back end differ"
)
LIBRARIES = ("torch", "triton", "cuda", "rocm")


def decide(case: Case, evidence: Evidence) -> Judgement | None:
    if case.entry is None:
        return None if case.against else Judgement(NO_BASELINE, "not gated")
    if case.devices:
        return Judgement(CHANGED, "not gated; device " + " -> ".join(case.devices))
    changes = differences(case.entry.workload, case.workload)
    return Judgement(CHANGED, f"not gated; {changes}") if changes else None


def differences(old: Workload, new: Workload) -> str:
    absent = "(none)"
    pairs: list[tuple[str, object, object]] = [("method", old.method, new.method), ("l2", old.l2, new.l2)]
    if not (old.imported or new.imported):
        names = {**old.params, **new.params}
        pairs += [(name, old.params.get(name, absent), new.params.get(name, absent)) for name in names]
        # An entry that lists no arrays may be from before they were recorded.
        now = tensors_alone(new).inputs if tensors_alone(old) == old else new.inputs
        pairs.append(("inputs", " ".join(old.inputs) or absent, " ".join(now) or absent))
        pairs.append(("threads", old.threads, new.threads))
    if old.world_size:  # An entry without one may be from before it was recorded.
        pairs.append(("world size", old.world_size, new.world_size or absent))
        pairs.append(("back end", old.backend or absent, new.backend or absent))
    return ", ".join(f"{name} {before} -> {after}" for name, before, after in pairs if before != after)


def tensors_alone(workload: Workload) -> Workload:
    return replace(workload, inputs=tuple(each for each in workload.inputs if ":" not in each))


def changed_library(old: Mapping[str, str], new: Mapping[str, str]) -> str | None:
    """A library that differs, so that the baseline's commit may no longer run."""
    return next((name for name in LIBRARIES if name in old and old[name] != new.get(name, old[name])), None)
