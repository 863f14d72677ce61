"""``gpuperf prune``."""

import argparse
from pathlib import Path

from .. import units
from ..errors import GpuperfError
from ..history.order import Position
from ..store import runs
from . import common, targets


def declare(commands: common.Commands) -> None:
    parser = common.command(commands, "prune", run, "Remove a device's entries that a complete run no longer has.")
    parser.add_argument("file", type=Path, metavar="RUN", help="the run file of a complete, unfiltered run")
    targets.declare(parser)


def run(arguments: argparse.Namespace) -> int:
    source = runs.load(arguments.file)
    if not source.complete or not source.results:
        why = source.incomplete_because or ("it does not say that it is" if source.results else "it measured nothing")
        raise GpuperfError(f"{arguments.file} is not a complete, unfiltered run: {why}. Run the whole suite")
    measured, unmeasured = {result.id for result in source.results}, {missing.id for missing in source.unmeasured}
    position = Position(source, targets.repo())

    def prune(shelf: targets.Shelf) -> list[str]:
        entries = shelf[shelf.homed(source).device.key]
        stale = [key for key in entries if key not in measured and not unmeasured & {key, key.rpartition("::")[0]}]
        stale = [key for key in stale if not position.is_older_than(entries[key])]
        for key in stale:
            del entries[key]
        return stale

    stale = targets.Target(arguments).change(prune, "Prune stale baselines")
    common.say(*(f"removed {key}" for key in stale))
    common.say(f"{units.plural(len(stale), 'benchmark')} removed from {source.device.key}")
    return 0
