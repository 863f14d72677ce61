"""Runs made by hand, with steady samples."""

import uuid

from pytest_gpuperf.gate.judgement import Judgement
from pytest_gpuperf.records import Calls, DeviceInfo, Finding, Result, Run
from pytest_gpuperf.store import runs


def result(name, ms, **fields):
    fixed = {
        "kernel": name.partition("[")[0],
        "method": "events",
        "verdict": "new",
        "reason": "no-baseline",
        "tolerance": 0.05,
    }
    return Result(
        id=f"test_k.py::{name}",
        median_s=ms / 1000,
        samples_s=(ms / 1000,) * 5,
        calls=Calls(timed=5),
        **{**fixed, **fields},
    )


def raced(verdict, ratio, *others, low=None):
    """The fields of a result that was raced against a baseline of 1 ms."""
    interval = (low or ratio, 2 * ratio - (low or ratio))
    times = {"old": 0.001, "new": ratio / 1000, "interval": interval, "limit": 1.05}
    timed = Finding(kind="time", verdict=verdict, reason="race", **times)
    return {**Judgement([timed, *others]).fields(), "baseline_s": 0.001}


def run(number, times, device="h100", prefix="main", **fields):
    """`number` is the commit's place on main, and `times` are milliseconds by name."""
    commit = {"commit": uuid.uuid5(uuid.NAMESPACE_OID, str(number)).hex + "0" * 8, "subject": f"Change {number}"}
    when = f"{2020 + number // 336}-{1 + number // 28 % 12:02}-{1 + number % 28:02}T00:00:00+00:00"
    results = tuple(result(name, ms) for name, ms in times.items())
    return Run(
        **{
            "run_id": f"{prefix}-{uuid.uuid4()}",
            **commit,
            "committed": when,
            "device": DeviceInfo(device),
            "results": results,
            **fields,
        }
    )


def saved(folder, *args, **fields):
    made = run(*args, **fields)
    runs.save(made, path := folder / f"{made.digest}.json")
    return path
