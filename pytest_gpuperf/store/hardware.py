"""Telling apart cards that share a name, such as ROCm's "AMD Radeon Graphics" and the slices of a MIG card."""

from dataclasses import replace

from ..records import DeviceInfo

FACTS = ("architecture", "multiprocessors", "memory_bytes")
SAME_MEMORY = 0.9
"""Drivers and ECC keep back a few percent."""


def differs(one: DeviceInfo | None, other: DeviceInfo) -> bool:
    """Only what both say counts, so a file that does not describe its card is still found."""
    if one is None or one.name != other.name:
        return False
    pairs = {name: (one.facts[name], other.facts[name]) for name in FACTS if name in one.facts and name in other.facts}
    least, most = sorted(pairs.pop("memory_bytes", (1, 1)))
    return least < SAME_MEMORY * most or any(first != second for first, second in pairs.values())


def qualified(device: DeviceInfo) -> DeviceInfo:
    """The device under a key of its own, for when a namesake has its usual one."""
    architecture, units, memory = map(device.facts.get, FACTS)
    parts = (architecture, units and f"{units}sm", memory and f"{round(memory / 2**30)}gib")
    suffix = "".join(f"-{part}" for part in parts if part)
    return replace(device, key=device.key[: 100 - len(suffix)] + suffix)


def header(device: DeviceInfo) -> DeviceInfo:
    """As a baseline file describes it."""
    return replace(device, facts={name: device.facts[name] for name in FACTS if name in device.facts})
