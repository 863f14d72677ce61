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
    first_path, first = next(iter(shards.items()))
    results: dict[str, tuple[Path, Result]] = {}
    for path, shard in shards.items():
        if hardware.differs(first.device, shard.device):
            raise GpuperfError(f"{first_path} and {path} are from different cards of one name, so they are not one run")
        for what, ours in _identity(shard).items():
            if ours != (theirs := _identity(first).get(what, ours)):
                raise GpuperfError(f"{first_path} has {what} {theirs} and {path} has {ours}, so they are not one run")
        for result in shard.results:
            if shards[results.setdefault(result.id, (path, result))[0]].digest != shard.digest:
                other = results[result.id][0]
                raise GpuperfError(f"{other} and {path} both measured {result.id}; shards must not overlap")
    done = {test for key in results for test in (key, key.rpartition("::")[0])}
    unmeasured = {each.id: each for shard in shards.values() for each in shard.unmeasured if each.id not in done}
    ids = sorted({shard.run_id for shard in shards.values()})
    joint_id = "-".join(filter(None, (run_prefix(ids[0]), str(uuid.uuid5(uuid.NAMESPACE_OID, " ".join(ids))))))
    complete = any(shard.complete for shard in shards.values())
    return replace(
        first,
        run_id=ids[0] if len(ids) == 1 else joint_id,
        started=min((shard.started for shard in shards.values() if shard.started), default=None),
        dirty=any(shard.dirty for shard in shards.values()),
        complete=complete,
        incomplete_because=None if complete else "it was merged from shards, and one may be missing",
        unmeasured=tuple(unmeasured[key] for key in sorted(unmeasured, key=units.in_order)),
        gone=next((shard.gone for shard in shards.values() if shard.complete), ()),
        results=tuple(results[key][1] for key in sorted(results, key=units.in_order)),
    )


def _identity(shard: Run) -> dict[str, str | None]:
    libraries = {name: version for name, version in shard.versions.items() if name != "driver"}
    return {"device": shard.device.key, "commit": shard.commit, **libraries}
