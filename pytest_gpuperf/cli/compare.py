"""``gpuperf compare``."""

import argparse
from collections.abc import Mapping
from pathlib import Path

from .. import settings, values
from ..gate import count_entries, offline
from ..gate.entries import fresh, recordable
from ..gate.judgement import fails, is_answered
from ..records import AnyEntry, DeviceInfo
from ..render import summary
from ..store import formats, hardware, runs
from ..store.baselines import Baselines
from ..store.imported import UNKNOWN_DEVICE
from ..store.location import Location
from ..work import KEY_PREFIX
from . import common


def declare(commands: common.Commands) -> None:
    parser = common.command(commands, "compare", run, "Judge one run against another, by stored numbers alone.")
    parser.add_argument("old", type=Path, metavar="OLD", help="a run file, pytest-benchmark JSON, or a baseline file")
    parser.add_argument("new", type=Path, metavar="NEW", help="a run file or pytest-benchmark JSON")
    parser.add_argument("--tolerance", help="such as 2.5%%; by default each result's own, or 5%%")
    parser.add_argument("--strict", action="store_true", help="also fail on whatever was not compared")
    parser.add_argument("--json", action="store_true", help="print a run file")


def run(arguments: argparse.Namespace) -> int:
    given = arguments.tolerance
    tolerance = None if given is None else settings.checked(values.fraction, "tolerance", given, "--tolerance")
    new = runs.load(arguments.new)
    entries, counts, old = _reference(arguments.old, count_entries.parts(new)[-1].device.key)
    if hardware.differs(old, new.device):
        old = hardware.qualified(old)
    differs = old.key != new.device.key and UNKNOWN_DEVICE not in (old.key, new.device.key)
    judged = offline.compare(offline.Reference(entries, counts, old.key if differs else None), new, tolerance)
    if arguments.json:
        print(runs.dumps(judged), end="")
    else:
        print("\n".join(line.text for line in summary.terminal(summary.Summary(judged, f"against {arguments.old}"))))
    failed = any(fails(result, {"slower"}, strict=arguments.strict) for result in judged.results)
    is_incomplete = any(each.is_recorded for each in judged.unmeasured) or not any(map(is_answered, judged.results))
    return int(failed or (arguments.strict and is_incomplete))


def _reference(path: Path, counts_key: str) -> tuple[Mapping[str, AnyEntry], Mapping[str, AnyEntry], DeviceInfo]:
    """Its own entries, and its counts. A timed run holds both, and a file of times has its counts beside it."""
    data = formats.load(path)
    if formats.kind_of(data) == "baseline":
        stored = Baselines.from_data(data, path)
        assert stored.device is not None
        is_of_times = counts_key.startswith(KEY_PREFIX) and not stored.device.key.startswith(KEY_PREFIX)
        return stored, Baselines(Location(path.parent).file(counts_key)) if is_of_times else stored, stored.device
    old = runs.from_data(data, path)
    found = [
        {each.id: fresh(each, part) for each in part.results if recordable(each)} for part in count_entries.parts(old)
    ]
    return found[0], found[-1], old.device
