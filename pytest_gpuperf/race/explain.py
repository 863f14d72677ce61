"""Saying why something got slower: which kernels or operators are new or have grown."""

from collections.abc import Mapping, Sequence

from .. import units

Profile = Mapping[str, Sequence[float]]
"""For each name: how often it ran in one call, and for how many seconds."""
WORTH_NAMING = 0.2
MAX_NAMED = 3


def difference(olds: Sequence[Profile], news: Sequence[Profile], slowdown_s: float, on_cpu: bool) -> str:
    old, new = (_fastest(profiles) for profiles in (olds, news))
    if not old and not new:
        return "the profiler saw no torch operator on either side"
    growth = {name: seconds - old.get(name, (0, 0.0))[1] for name, (_, seconds) in new.items()}
    recounted = {name for name in new if new[name][0] > old.get(name, (0, 0.0))[0]}
    # A changed count is certain. A changed time, from a few profiled calls, is not.
    suspects = [name for name in growth if name in recounted or growth[name] >= WORTH_NAMING * slowdown_s]
    before, after = (sum(count for count, _ in side.values()) for side in (old, new))
    parts = [f"{'operators' if on_cpu else 'launches'} {before:g} -> {after:g}"]
    for name in sorted(suspects, key=lambda name: (name not in recounted, -growth[name]))[:MAX_NAMED]:
        count, seconds = new[name]
        if name not in old:
            parts.append(f"new: {_short(name)}, {units.seconds(seconds)}")
        else:
            counts = f" x{old[name][0]:g} -> x{count:g}" if name in recounted else ""
            parts.append(f"grew: {_short(name)}{counts}, {units.seconds(old[name][1])} -> {units.seconds(seconds)}")
    return "; ".join(parts if suspects else [*parts, "none of them grew, so look at the code between them"])


def _fastest(profiles: Sequence[Profile]) -> Profile:
    names = {name for found in profiles for name in found}
    return {name: min((p[name] for p in profiles if name in p), key=lambda row: row[1]) for name in names}


def _short(name: str) -> str:
    name = name.removeprefix("void ").replace("at::native::", "").replace("(anonymous namespace)::", "")
    return name if len(name) <= 70 else name[:67] + "..."
