"""Reading pytest-benchmark's saved JSON as a run."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from .. import stats
from ..records import Calls, DeviceInfo, Result, Run
from . import formats

UNKNOWN_DEVICE = "unknown"
"""pytest-benchmark does not record the GPU, so nothing in its files can name a baseline file."""


def from_data(data: Any, path: Path) -> Run:
    formats.validate(data, "pytest-benchmark", path)
    commit_info = data.get("commit_info", {})
    keys = {row.get("extra_info", {}).get("gpuperf", {}).get("device", UNKNOWN_DEVICE) for row in data["benchmarks"]}
    commit = str(commit_info.get("id"))
    return Run(
        run_id="imported-" + hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32],
        started=data.get("datetime"),
        commit=commit if re.fullmatch(r"[0-9a-f]{40,64}", commit) else None,
        dirty=bool(commit_info.get("dirty")),
        committed=str(commit_info.get("time") or "") or None,
        device=DeviceInfo(keys.pop() if len(keys) == 1 else UNKNOWN_DEVICE),
        results=tuple(map(_result, data["benchmarks"])),
    )


def _result(row: dict[str, Any]) -> Result:
    figures, ours = row["stats"], row.get("extra_info", {}).get("gpuperf", {})
    rounds = int(figures.get("rounds", 0))
    has_spread = rounds >= 3 and "q1" in figures and "q3" in figures
    return Result(
        id=row["fullname"],
        kernel=ours.get("kernel") or row["fullname"].partition("[")[0].rpartition("::")[2].removeprefix("test_"),
        method=ours.get("method", "wall"),
        l2=ours.get("l2", "warm"),
        imported=True,
        verdict="new",
        reason="no-baseline",
        median_s=figures["median"],
        jitter=abs(figures["q3"] - figures["q1"]) / stats.IQR_PER_SIGMA / figures["median"] if has_spread else None,
        calls=Calls(timed=rounds * int(figures.get("iterations", 1))),
        samples_s=tuple(seconds for seconds in figures.get("data", ()) if seconds > 0),
    )
