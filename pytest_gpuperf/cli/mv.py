"""``gpuperf mv``."""

import argparse
from collections.abc import Collection

from .. import units
from ..errors import GpuperfError, suggest
from ..gate.entries import renamed
from . import common, targets


def declare(commands: common.Commands) -> None:
    parser = common.command(commands, "mv", run, "Rename a benchmark in every device's baselines. Its history follows.")
    parser.add_argument("old", metavar="OLD", help="an id, a test with all its cases, a file or a folder")
    parser.add_argument("new", metavar="NEW")
    parser.add_argument("--force", action="store_true", help="replace NEW's entry, as when `record` already added it")
    targets.declare(parser)


def run(arguments: argparse.Namespace) -> int:
    def move(shelf: targets.Shelf) -> list[str]:
        ids = {key for device in shelf.devices() for key in shelf[device]}
        moves = _moves(ids, arguments.old, arguments.new)
        printed = []
        for device, entries in shelf.loaded.items():
            taken = {old: entries.pop(old) for old in moves if old in entries}
            for old, entry in taken.items():
                new = moves[old]
                if new in entries and not arguments.force:
                    raise GpuperfError(f"{device} has an entry for {new} already; --force replaces it with the old one")
                entries[new] = renamed(entry, old, new)
                printed.append(f"{device}: {old} -> {new}")
        return printed

    common.say(*targets.Target(arguments).change(move, "Rename a benchmark"))
    return 0


def _moves(ids: Collection[str], old: str, new: str) -> dict[str, str]:
    def under(start: str) -> list[str]:
        found = (key for key in ids if key == start or key.startswith((f"{start}::", f"{start}[", f"{start}/")))
        return sorted(found, key=units.in_order)

    old, new = old.removesuffix("/"), new.removesuffix("/")
    if not new or new == old:
        raise GpuperfError("NEW must be another name than OLD")
    if not under(old):
        files = [file for file in sorted({key.partition("::")[0] for key in ids}) if under(f"{file}::{old}")]
        if not files:
            names = sorted({key if "::" in old else key.partition("::")[2] for key in ids})
            advice = suggest(old, names) if ids else "there are no baselines here"
            raise GpuperfError(f"no entry is called {old}; {advice}")
        if len(files) > 1:
            raise GpuperfError(f"{old} is in {' and '.join(files)}; write it as {files[0]}::{old}")
        old = f"{files[0]}::{old}"
    if "::" in old and not new.partition("::")[0].endswith(".py"):
        new = f"{old.partition('::')[0]}::{new}"
    if ("::" in old) != ("::" in new):
        raise GpuperfError(f"{old} and {new} must both be tests, or both be files or folders")
    return {key: new + key.removeprefix(old) for key in under(old)}
