"""Numbers as people read them."""

import re
from collections.abc import Sequence


def in_order(text: str) -> tuple[list[str | float], str]:
    """A sort key under which the numbers in a name count as numbers."""
    parts = re.split(r"([0-9]+(?:\.[0-9]+)?(?:e[-+][0-9]+)?)", text)
    return [float(part) if place % 2 else part for place, part in enumerate(parts)], text


def three_digits(value: float) -> str:
    rounded = float(f"{value:.3g}")
    return f"{value:.0f}" if rounded >= 100 else f"{rounded:#.3g}"


def seconds(value: float) -> str:
    for unit, scale in (("ns", 1e9), ("us", 1e6), ("ms", 1e3)):
        if value * scale < 999.5:
            return f"{three_digits(value * scale)} {unit}"
    return f"{three_digits(value)} s"


def roughly(value: float) -> str:
    """A time that is known to two digits at best."""
    number, unit = seconds(float(f"{value:.2g}")).split()
    return f"~{float(number):g} {unit}"


def size(value: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if value >= scale:
            return f"{three_digits(value / scale)} {unit}"
    return f"{value} B"


def metric(value: float, unit: str) -> str:
    for prefix, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if value >= scale:
            return f"{three_digits(value / scale)} {prefix}{unit}".rstrip()
    return f"{value:.3g} {unit}".rstrip()


def percent(fraction: float) -> str:
    return f"{fraction * 100:.4g}%"


def change(ratio: float) -> str:
    return f"{(ratio - 1) * 100:+.1f}%"


def plural(count: int, noun: str) -> str:
    ending = "es" if noun.endswith(("s", "ch")) else "s"
    return f"1 {noun}" if count == 1 else f"{count} {noun}{ending}"


def some(names: Sequence[str], most: int = 8) -> str:
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed
