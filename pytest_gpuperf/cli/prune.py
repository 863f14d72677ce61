"""``gpuperf prune``."""

import argparse
from collections.abc import Iterator, Mapping
from pathlib import Path

from .. import units
from ..errors import GpuperfError
from ..gate import count_entries
from ..history.order import Position
from ..records import AnyEntry, is_under
from ..store import location, runs
from ..store.allowances import Allowances
from ..store.project import Project
from . import common, targets


def declare(commands: common.Commands) -> None:
    text = "Remove allowances that are used up, and a device's entries that a complete run no longer has."
    parser = common.command(commands, "prune", run, text)
    parser.add_argument("file", type=Path, nargs="?", metavar="RUN", help="the run file of a complete, unfiltered run")
    targets.declare(parser)


def run(arguments: argparse.Namespace) -> int:
    target = targets.Target(arguments)
    allowances = Allowances(Project(Path.cwd()).root)
    if arguments.file:
        _entries(arguments.file, target)
    if not allowances.files:
        if not arguments.file:
            common.say("there are no allowances here; to remove entries, name a run file")
    elif devices := target.baselines():
        common.say(*_allowances(allowances, devices))
    else:
        advice = "" if target.history else '; if main records into a history, give --history="$HISTORY"'
        common.say(f"kept every allowance: no device is recorded in {target.shown}{advice}")
    return 0


def _entries(path: Path, target: targets.Target) -> None:
    source = runs.load(path)
    if not source.complete or not source.results:
        why = source.incomplete_because or ("it does not say that it is" if source.results else "it measured nothing")
        raise GpuperfError(f"{path} is not a complete, unfiltered run: {why}. Run the whole suite")
    measured = {key for result in source.results for key in (result.id, *(each.was for each in result.allowances))}
    unmeasured = {missing.id for missing in source.unmeasured}
    position = Position(source, targets.repo())

    def is_stale(key: str) -> bool:
        is_skipped = any(is_under(key, node) for node in source.skipped)
        return not (key in measured or is_skipped or unmeasured & {key, key.rpartition("::")[0]})

    def prune(shelf: targets.Shelf) -> list[str]:
        removed = []
        for part in count_entries.parts(source):
            entries = shelf[shelf.homed(part).device.key]
            for key in [key for key in entries if is_stale(key) and not position.is_older_than(entries[key])]:
                del entries[key]
                removed.append(key)
        return list(dict.fromkeys(removed))

    stale = target.change(prune, "Prune stale baselines")
    common.say(*(f"removed {key}" for key in stale))
    common.say(f"{units.plural(len(stale), 'benchmark')} removed from {target.shown}")


def _allowances(allowances: Allowances, devices: Mapping[str, Mapping[str, AnyEntry]]) -> Iterator[str]:
    """A file goes once some device has used it, and none has yet to."""
    used: set[str] = set()
    waiting: dict[str, set[str]] = {}
    for device, entries in devices.items():
        renames = allowances.renames(entries)
        for key, entry in entries.items():
            for allowance in allowances.naming(renames.get(key, key), entries):
                if allowance.file in entry.used:
                    used.add(allowance.file)
                else:
                    waiting.setdefault(allowance.file, set()).add(device)
    for path, _, benchmarks in allowances.files:
        name = allowances.name_of(path)
        shown = location.shown(path, Path.cwd())
        if name in waiting:
            yield f"kept {shown}: not yet recorded on {', '.join(sorted(waiting[name]))}"
        elif name in used or all(terms.admit == "gone" for terms in benchmarks.values()):
            try:
                path.unlink()
            except OSError as error:
                raise GpuperfError(f"cannot remove {shown}: {error.strerror}") from None
            yield f"removed {shown}, which is used up; commit that"
        else:
            yield f"kept {shown}: it names no recorded benchmark"
