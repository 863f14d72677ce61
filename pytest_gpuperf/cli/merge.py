"""``gpuperf merge``."""

import argparse
import uuid
from dataclasses import replace
from pathlib import Path

from .. import units
from ..errors import GpuperfError
from ..records import Result, Run, run_prefix
from ..render import summary
from ..store import hardware, runs
from . import common


def declare(commands: common.Commands) -> None:
    parser = common.command(commands, "merge", run, "Join the shards of one commit on one kind of device into one run.")
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE")


def run(arguments: argparse.Namespace) -> int:
    joined = merged({path: runs.load(path) for path in arguments.runs})
    runs.save(joined, arguments.output)
    common.say(f"{arguments.output}: {summary.tally(joined)}")
    return 0


def merged(shards: dict[Path, Run]) -> Run:
    _refuse_strangers(shards)
    results = _results(shards)
    parts = list(shards.values())
    done = {test for key in results for test in (key, key.rpartition("::")[0])}
    unmeasured = {each.id: each for part in parts for each in part.unmeasured if each.id not in done}
    complete = next((part for part in parts if part.complete), None)
    return replace(
        parts[0],
        run_id=_joint_id(sorted({part.run_id for part in parts})),
        started=min((part.started for part in parts if part.started), default=None),
        dirty=any(part.dirty for part in parts),
        complete=complete is not None,
        incomplete_because=None if complete else "it was merged from shards, and one may be missing",
        unmeasured=tuple(unmeasured[key] for key in sorted(unmeasured, key=units.in_order)),
        gone=complete.gone if complete else (),
        skipped=tuple(sorted({node for part in parts for node in part.skipped})),
        results=tuple(results[key] for key in sorted(results, key=units.in_order)),
    )


def _results(shards: dict[Path, Run]) -> dict[str, Result]:
    """The same shard may be given twice."""
    origins: dict[str, Path] = {}
    for path, shard in shards.items():
        for result in shard.results:
            other = origins.setdefault(result.id, path)
            if shards[other].digest != shard.digest:
                raise GpuperfError(f"{other} and {path} both measured {result.id}; shards must not overlap")
    return {result.id: result for shard in shards.values() for result in shard.results}


def _joint_id(ids: list[str]) -> str:
    joint = str(uuid.uuid5(uuid.NAMESPACE_OID, " ".join(ids)))
    return ids[0] if len(ids) == 1 else "-".join(filter(None, (run_prefix(ids[0]), joint)))


def _refuse_strangers(shards: dict[Path, Run]) -> None:
    first_path, first = next(iter(shards.items()))
    for path, shard in shards.items():
        if hardware.differs(first.device, shard.device):
            raise GpuperfError(f"{first_path} and {path} are from different cards of one name, so they are not one run")
        for what, ours in _identity(shard).items():
            theirs = _identity(first).get(what, ours)
            if ours != theirs:
                raise GpuperfError(f"{first_path} has {what} {theirs} and {path} has {ours}, so they are not one run")


def _identity(shard: Run) -> dict[str, str | None]:
    libraries = {name: version for name, version in shard.versions.items() if name != "driver"}
    return {"device": shard.device.key, "commit": shard.commit, **libraries}
