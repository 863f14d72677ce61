"""Telling apart cards that share a name, such as ROCm's "AMD Radeon Graphics" and the slices of a MIG card."""

from dataclasses import replace
from numbers import Real
from typing import Any

from ..records import DeviceInfo

FACTS = {"architecture": str, "multiprocessors": Real, "memory_bytes": Real}
SAME_MEMORY = 0.9
"""Drivers and ECC keep back a few percent."""


def differs(one: DeviceInfo | None, other: DeviceInfo) -> bool:
    """Only what both say counts, so a file that does not describe its card is still found."""
    if one is None or one.name != other.name:
        return False
    ours, theirs = _facts(one), _facts(other)
    pairs = {name: (ours[name], theirs[name]) for name in ours.keys() & theirs.keys()}
    least, most = sorted(pairs.pop("memory_bytes", (1, 1)))
    return least < SAME_MEMORY * most or any(first != second for first, second in pairs.values())


def qualified(device: DeviceInfo) -> DeviceInfo:
    """The device under a key of its own, for when a namesake has its usual one."""
    architecture, units, memory = map(_facts(device).get, FACTS)
    parts = (architecture, units and f"{units}sm", memory and f"{round(memory / 2**30)}gib")
    suffix = "".join(f"-{part}" for part in parts if part)
    return replace(device, key=device.key[: 100 - len(suffix)] + suffix)


def header(device: DeviceInfo) -> DeviceInfo:
    """As a baseline file describes it."""
    return replace(device, facts=_facts(device))


def _facts(device: DeviceInfo) -> dict[str, Any]:
    return {name: device.facts[name] for name, kind in FACTS.items() if isinstance(device.facts.get(name), kind)}
