"""Handing results to pytest-benchmark, for its files and its table."""

import contextlib
import json
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any

import pytest

from ...records import Measurement, Result
from ..selection import plain_id
from .flags import session_of

_FILE_OPTIONS = ("json", "save", "autosave")
_TABLE_OPTIONS = ("compare", "columns", "histogram", "verbose", "cprofile")
_EXTRA = ("kernel", "method", "l2", "verdict", "reason", "ratio", "host_s", "peak_bytes", "tflops", "gbps")
PROFILES = pytest.StashKey[dict[str, Any]]()
_OWN_FIELDS = pytest.StashKey[dict[str, dict[str, Any]]]()
"""By test or measurement, as pytest-benchmark would have written them."""


def attach(item: pytest.Item, fixtures: Mapping[str, Any], report: pytest.TestReport) -> None:
    """Other tools read its files, so values keep the types that it gives them. They travel as its JSON."""
    if not _is_asked(item.config, *_FILE_OPTIONS, *_TABLE_OPTIONS):
        return
    from pytest_benchmark.utils import safe_dumps

    case = getattr(item, "callspec", None)
    found = {plain_id(item.config, item.nodeid): {"params": case and case.params, "param": case and case.id}}
    for key, fixture in fixtures.items():
        found[key] = {name: getattr(fixture, name) for name in ("params", "param", "group", "extra_info")}
        found[key]["iterations"] = fixture.stats.iterations if fixture.stats else 1
    with contextlib.suppress(TypeError, ValueError, RecursionError):  # It could not have written them either.
        report.gpuperf_benchmark = safe_dumps(found)  # type: ignore[attr-defined]


def take(config: pytest.Config, report: pytest.TestReport) -> None:
    config.stash.setdefault(_OWN_FIELDS, {}).update(json.loads(getattr(report, "gpuperf_benchmark", "{}")))


def stats(owner: Any, iterations: int, found: Result | Measurement[Any], config: pytest.Config) -> Any:
    """``owner`` is a fixture, or has the attributes of one."""
    from pytest_benchmark.stats import Metadata

    options = {
        "disable_gc": getattr(owner, "_disable_gc", False),
        "timer": f"gpuperf-{found.method}",
        "min_rounds": 1,
        "max_time": float(session_of(config).options["max_time"]),
        "min_time": float(session_of(config).options["min_time"]),
        "warmup": getattr(owner, "warmup_calls", False),
    }
    metadata = Metadata(owner, iterations=iterations, options=options)
    for seconds in found.samples_s:
        metadata.stats.update(seconds)
    return metadata


def publish(config: pytest.Config, results: Iterable[Result], run_id: str, device_key: str) -> None:
    """Hand results to pytest-benchmark, if it has been asked for a file or a table."""
    if not _is_asked(config, *_FILE_OPTIONS, *_TABLE_OPTIONS):
        return
    theirs = config.stash.get(_OWN_FIELDS, {})
    for result in results:
        is_adopted = result.extra_info is not None
        test, bracket, case = result.id.partition("::")[2].partition("[")
        owner = SimpleNamespace(
            name=(test.rpartition("::")[2] if is_adopted else test) + bracket + case,
            fullname=result.id,
            group=result.group if is_adopted else result.kernel,
            param=case.rpartition("]")[0] if result.params else None,
            params=dict(result.params) or None,
            extra_info=result.extra_info or {},
            iterations=1,
            cprofile_stats=config.stash.get(PROFILES, {}).get(result.id),
            has_error=False,
            warmup_calls=result.calls.warmup,
        )
        vars(owner).update(theirs.get(result.id) or theirs.get(result.id.rpartition("::")[0], {}))
        ours = {name: getattr(result, name) for name in _EXTRA}
        owner.extra_info = {**owner.extra_info, "gpuperf": {"run_id": run_id, "device": device_key, **ours}}
        session_of(config).benchmarks.append(stats(owner, owner.iterations, result, config))


def hide_table(config: pytest.Config) -> None:
    """Take our rows out of pytest-benchmark's table, once it has saved them, unless an option asks for that table."""
    session = session_of(config)
    if session is not None and session.groups and not _is_asked(config, *_TABLE_OPTIONS):
        groups = [(name, [row for row in rows if "gpuperf" not in row["extra_info"]]) for name, rows in session.groups]
        session.groups = [(name, rows) for name, rows in groups if rows]


def _is_asked(config: pytest.Config, *options: str) -> bool:
    return session_of(config) is not None and any(config.getoption(f"benchmark_{name}", None) for name in options)
