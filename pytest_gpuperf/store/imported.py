"""Reading pytest-benchmark's saved JSON as a run."""

import hashlib
import json
import math
import re
from collections import Counter
from pathlib import Path
from typing import Any

from .. import stats
from ..records import Calls, DeviceInfo, Result, Run, Unmeasured
from . import formats
from .reading import BadFile

UNKNOWN_DEVICE = "unknown"
"""pytest-benchmark does not record the GPU, so nothing in its files can name a baseline file."""


def from_data(data: Any, path: Path) -> Run:
    formats.validate(data, "pytest-benchmark", path)
    commit_info, rows, counts = _table(data, "commit_info"), {}, Counter[str]()
    for row in data["benchmarks"]:
        if not all(math.isfinite(row["stats"].get(name, 0)) for name in ("median", "q1", "q3")):
            raise BadFile(f"{path} has NaN in the times of {row['fullname']}")
        counts[name := row["fullname"]] += 1  # A test that resets the fixture has several.
        rows[name if counts[name] == 1 else f"{name}::{counts[name]}"] = row
    keys = {_table(row, "extra_info", "gpuperf").get("device", UNKNOWN_DEVICE) for row in rows.values()}
    commit, timed = str(commit_info.get("id")), {key: row for key, row in rows.items() if row["stats"]["median"] > 0}
    return Run(
        run_id="imported-" + hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32],
        started=data.get("datetime"),
        commit=commit if re.fullmatch(r"[0-9a-f]{40,64}", commit) else None,
        dirty=bool(commit_info.get("dirty")),
        committed=str(commit_info.get("time") or "") or None,
        device=DeviceInfo(keys.pop() if len(keys) == 1 else UNKNOWN_DEVICE),
        versions=_machine(_table(data, "machine_info")),
        unmeasured=tuple(Unmeasured(key, "its timer read zero") for key in rows if key not in timed),
        results=tuple(_result(key, row) for key, row in timed.items()),
    )


def _table(data: Any, *keys: str) -> dict[str, Any]:
    """Hooks and tests can put anything in these places."""
    for key in keys:
        data = data[key] if isinstance(data.get(key), dict) else {}
    return dict(data)


def _machine(info: dict[str, Any]) -> dict[str, str]:
    """Not the host's name, which changes with every CI job."""
    cpu = _table(info, "cpu")
    parts = (cpu.get("brand_raw") or cpu.get("brand") or info.get("processor"), info.get("system"), info.get("machine"))
    kind = str(info.get("python_implementation") or "").replace("CPython", "")
    python = f"{kind} {'.'.join(str(info.get('python_version') or '').split('.')[:2])}".strip()
    found = {"machine": ", ".join(map(str, filter(None, parts))), "python": python}
    return {name: text for name, text in found.items() if text}


def _result(key: str, row: dict[str, Any]) -> Result:
    figures, ours = row["stats"], _table(row, "extra_info", "gpuperf")
    rounds = int(figures.get("rounds", 0))
    has_spread = rounds >= 3 and "q1" in figures and "q3" in figures
    return Result(
        id=key,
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
