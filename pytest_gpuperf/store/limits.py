"""How large each kind of file may be.

What a parser costs depends on the number of values more than on the size, so punctuation is counted before it starts.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..errors import GpuperfError

KIB, MIB = 2**10, 2**20
MARKS = {"commas": ",", "colons": ":", "opening brackets": "[{", "dots": ".", "line breaks": "\n"}
MAX_DEPTH = 64
"""Of arrays and objects, and of the parts of a dotted key."""


class Oversize(GpuperfError, ValueError):
    """A file is over a limit."""


@dataclass(frozen=True)
class Limit:
    kind: str
    size: int
    advice: str
    counts: Mapping[str, int] = field(default_factory=dict)
    """The most that it may have of each thing. Those in ``MARKS`` are counted by ``check``, the rest by its reader."""

    @property
    def shown_size(self) -> str:
        return f"{self.size // MIB:,} MiB" if self.size >= MIB else f"{self.size // KIB} KiB"

    def check(self, content: bytes | str, where: object) -> None:
        self.check_size(len(content), where)
        for name in filter(MARKS.__contains__, self.counts):
            marks = MARKS[name]
            found = map(content.count, marks) if isinstance(content, str) else map(content.count, marks.encode())
            self.check_count(name, sum(found), where)

    def check_size(self, size: int, where: object) -> None:
        if size > self.size:
            raise self._refusal(self.shown_size, where)

    def check_count(self, name: str, count: int, where: object) -> None:
        if count > self.counts[name]:
            raise self._refusal(f"{self.counts[name]:,} {name}", where)

    def _refusal(self, most: str, where: object) -> Oversize:
        return Oversize(f"{where} is over the limit of {most} for {self.kind}; {self.advice}")


def _json(commas: int, colons: int, brackets: int) -> dict[str, int]:
    return {"commas": commas, "colons": colons, "opening brackets": brackets}


def _toml(most: int) -> dict[str, int]:
    return dict.fromkeys(("commas", "dots", "opening brackets", "line breaks"), most)


_BENCHMARKS = {"benchmarks": 50_000}
_WRONG_FILE = "check that it is the right file"

RUN = Limit(
    "a run file or pytest-benchmark's JSON",
    224 * MIB,
    "run the suite in parts, or save fewer samples",
    _json(6_000_000, 3_000_000, 800_000) | _BENCHMARKS,
)
BASELINES = Limit(
    "a file of baselines or counts",
    128 * MIB,
    "prune it, or give each part of the suite its own baselines",
    _json(4_000_000, 3_000_000, 800_000) | _BENCHMARKS | {"versions and flags": 3_000_000},
)
SUMMARY = Limit(
    "a history's run summary", 16 * MIB, "run the suite in parts", _json(600_000, 800_000, 200_000) | _BENCHMARKS
)
NEWEST = Limit("a history's `newest`", KIB, "it must hold one commit id")
ALLOWANCE = Limit("an allowance", 2 * MIB, "split it, or name tests in place of their cases", _toml(50_000))
PROJECT = Limit("pyproject.toml or an ini file", 512 * KIB, _WRONG_FILE, _toml(20_000))
OPTIONS = Limit("addopts or testpaths", 128 * KIB, "shorten it", {"words": 4_000})
REQUIREMENTS = Limit("a requirements file", 16 * MIB, _WRONG_FILE)
TBE_JSON = Limit("a TBE config in JSON", 8 * MIB, "split its features", _json(160_000, 50_000, 30_000))
TBE_YAML = Limit("a TBE config in YAML", MIB, "save it as JSON", {"colons": 20_000, "values": 40_000})
STATISTICS = Limit(
    "a statistics log", 16 * MIB, "lower report_limit", _json(400_000, 400_000, 100_000) | {"line breaks": 12_000}
)
INDICES = Limit("indices or offsets in JSON", 128 * MIB, "save them as .npy", _json(6_000_000, 1_000, 100_000))
TENSOR = Limit("indices or offsets in .pt or .npy", 4096 * MIB, "save a smaller batch")
NOT_ASCII = Limit("any JSON while it is gzipped, or not ASCII", 64 * MIB, "save it as plain ASCII, as `jq -a` does")

TABLE = [each for each in list(globals().values()) if isinstance(each, Limit)]
