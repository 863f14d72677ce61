"""Reading pytest-benchmark's saved JSON as a run."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from .. import secrets, stats
from ..records import L2, Amount, Calls, Count, DeviceInfo, DeviceKey, Result, Run, Unmeasured
from . import formats
from .reading import table

UNKNOWN_DEVICE = "unknown"
"""pytest-benchmark does not record the GPU, so nothing in its files can name a baseline file."""
_KIND = "pytest-benchmark"


@dataclass(frozen=True)
class _Stats:
    median: Annotated[float, ("minimum", 0), ("maximum", 1e6)]
    q1: Amount | None = None
    q3: Amount | None = None
    rounds: Count = 0
    iterations: Count = 1
    data: tuple[Amount, ...] = ()

    @property
    def jitter(self) -> float | None:
        if self.rounds < 3 or self.q1 is None or self.q3 is None:
            return None
        return abs(self.q3 - self.q1) / stats.IQR_PER_SIGMA / self.median


@dataclass(frozen=True)
class _Row:
    fullname: str
    stats: _Stats
    extra_info: Any = None


@dataclass(frozen=True)
class _Ours:
    """What this plugin adds to ``extra_info``."""

    kernel: str = ""
    method: str = "wall"
    l2: L2 | None = "warm"
    device: DeviceKey = UNKNOWN_DEVICE


@dataclass(frozen=True)
class Saved:
    """What is needed of the file. Hooks and tests can put anything in its other places."""

    benchmarks: tuple[_Row, ...]
    datetime: str | None = None


def from_data(data: Any, path: Path) -> Run:
    saved = formats.read(Saved, data, _KIND, path)
    counts = Counter[str]()
    known = secrets.known()
    devices = set()
    results = []
    unmeasured = []
    for row in saved.benchmarks:
        counts[row.fullname] += 1  # A test that resets the fixture has several.
        key = row.fullname if counts[row.fullname] == 1 else f"{row.fullname}::{counts[row.fullname]}"
        key = secrets.in_name(key, known)
        ours = formats.read(_Ours, table(row.extra_info, "gpuperf"), _KIND, f"{path}, in the extra_info of {key},")
        devices.add(ours.device)
        if row.stats.median > 0:
            results.append(_result(key, row, ours))
        else:
            unmeasured.append(Unmeasured(key, "its timer read zero"))
    commit_info = table(data, "commit_info")
    commit = str(commit_info.get("id"))
    return Run(
        run_id="imported-" + hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32],
        started=saved.datetime,
        commit=commit if re.fullmatch(r"[0-9a-f]{40,64}", commit) else None,
        dirty=bool(commit_info.get("dirty")),
        committed=str(commit_info.get("time") or "") or None,
        device=DeviceInfo(devices.pop() if len(devices) == 1 else UNKNOWN_DEVICE),
        versions=_machine(table(data, "machine_info")),
        unmeasured=tuple(unmeasured),
        results=tuple(results),
    )


def _machine(info: dict[str, Any]) -> dict[str, str]:
    """Not the host's name, which changes with every CI job."""
    cpu = table(info, "cpu")
    parts = (cpu.get("brand_raw") or cpu.get("brand") or info.get("processor"), info.get("system"), info.get("machine"))
    kind = str(info.get("python_implementation") or "").replace("CPython", "")
    version = ".".join(str(info.get("python_version") or "").split(".")[:2])
    found = {"machine": ", ".join(map(str, filter(None, parts))), "python": f"{kind} {version}".strip()}
    return {name: text for name, text in found.items() if text}


def _result(key: str, row: _Row, ours: _Ours) -> Result:
    return Result(
        id=key,
        kernel=ours.kernel or row.fullname.partition("[")[0].rpartition("::")[2].removeprefix("test_"),
        method=ours.method,
        l2=ours.l2,
        imported=True,
        verdict="new",
        reason="no-baseline",
        median_s=row.stats.median,
        jitter=row.stats.jitter,
        calls=Calls(timed=row.stats.rounds * row.stats.iterations),
        samples_s=tuple(seconds for seconds in row.stats.data if seconds > 0),
    )
