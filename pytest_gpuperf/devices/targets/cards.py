"""The targets. The H200's figures were read off a card, and the others are from NVIDIA's data sheets."""

from typing import NamedTuple

from ...errors import GpuperfError, suggest

KIB, MIB = 2**10, 2**20


class Card(NamedTuple):
    name: str
    major: int
    minor: int
    memory_bytes: int
    multiprocessors: int
    threads: int
    blocks: int
    shared_bytes: int
    """These three are for one multiprocessor."""
    l2_bytes: int
    bus_bits: int
    memory_khz: int
    clock_khz: int


# fmt: off
CARDS = {
    "a100":      Card("NVIDIA A100-SXM4-80GB",   8, 0,  81_152 * MIB, 108, 2048, 32, 164 * KIB,  40 * MIB, 5120,  1_593_000, 1_410_000),
    "a100-40gb": Card("NVIDIA A100-SXM4-40GB",   8, 0,  40_440 * MIB, 108, 2048, 32, 164 * KIB,  40 * MIB, 5120,  1_215_000, 1_410_000),
    "a10":       Card("NVIDIA A10",              8, 6,  22_590 * MIB,  72, 1536, 16, 100 * KIB,   6 * MIB,  384,  6_251_000, 1_695_000),
    "l4":        Card("NVIDIA L4",               8, 9,  22_560 * MIB,  58, 1536, 24, 100 * KIB,  48 * MIB,  192,  6_251_000, 2_040_000),
    "l40s":      Card("NVIDIA L40S",             8, 9,  45_460 * MIB, 142, 1536, 24, 100 * KIB,  96 * MIB,  384,  9_001_000, 2_520_000),
    "rtx4090":   Card("NVIDIA GeForce RTX 4090", 8, 9,  24_080 * MIB, 128, 1536, 24, 100 * KIB,  72 * MIB,  384, 10_501_000, 2_520_000),
    "h100":      Card("NVIDIA H100 80GB HBM3",   9, 0,  81_080 * MIB, 132, 2048, 32, 228 * KIB,  50 * MIB, 5120,  2_619_000, 1_980_000),
    "h200":      Card("NVIDIA H200",             9, 0, 150_109_880_320, 132, 2048, 32, 228 * KIB, 60 * MIB, 6016, 3_201_000, 1_980_000),
    "b200":      Card("NVIDIA B200",            10, 0, 182_630 * MIB, 148, 2048, 32, 228 * KIB, 126 * MIB, 7680,  3_996_000, 1_965_000),
}
# fmt: on


def key_of(given: str) -> str:
    """Case, spaces and a maker's name make no difference."""
    keys = {_bare(key): key for key in CARDS}
    if _bare(given) not in keys:
        raise GpuperfError(f"--gpuperf-target={given!r} is no target: {suggest(given.lower(), list(CARDS))}")
    return keys[_bare(given)]


def _bare(name: str) -> str:
    return "".join(filter(str.isalnum, name.lower())).removeprefix("nvidia").removeprefix("geforce")
