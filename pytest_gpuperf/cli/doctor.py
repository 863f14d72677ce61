"""``gpuperf doctor``."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .. import units
from ..errors import GpuperfError
from ..store.codec import to_json
from ..store.formats import NUMBERS
from ..store.project import Project
from . import common

if TYPE_CHECKING:
    from ..timing.checkup import Checkup


def declare(commands: common.Commands) -> None:
    parser = common.command(commands, "doctor", run, "Check the timers against work of known duration on this machine.")
    parser.add_argument("--device", help="such as cpu or cuda:1")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")


def run(arguments: argparse.Namespace) -> int:
    from ..devices import choice
    from ..timing import checkup

    name = arguments.device or Project(Path.cwd()).settings("device").device
    device = choice.open_device(choice.resolve(name))
    if device.target:
        raise GpuperfError(f"this process runs on the target {device.target}, where nothing can be timed")
    findings = checkup.examine(device)
    document = {"format": NUMBERS["doctor"], **to_json(findings)}
    print(json.dumps(document, indent=2) if arguments.json else "\n".join(_lines(findings)))
    return 0 if findings.ok else 1


def _lines(findings: Checkup) -> Iterator[str]:
    yield f"{findings.device.name}; " + ", ".join(f"{name} {version}" for name, version in findings.versions.items())
    yield f"Known work: {findings.truth}"
    for method in findings.methods:
        yield ""
        if method.slope is None or method.offset_s is None or method.floor_s is None:
            yield f"{method.method}: FAILED, {method.problem}"
            continue
        state = f"FAILED, {method.problem}" if method.problem else "ok"
        fit = f"slope {method.slope:.4f}, offset {method.offset_s * 1e6:+.2f} us"
        yield f"{method.method}: {state}; {fit}, floor {units.seconds(method.floor_s)}"
        for point in method.points:
            error = f"{(point.read_s - point.true_s) * 1e6:+.2f} us"
            yield f"  {units.seconds(point.true_s):>8} read as {units.seconds(point.read_s):>8}, error {error}"
    yield ""
    yield from (f"note: {note}" for note in findings.notes)
    if found := findings.sensitivity:
        yield f"Smallest change that can be detected here, on a {units.seconds(found.kernel_s)} matmul:"
        yield f"  {found.by_race:.1%} by taking turns, as in a race; separate processes can add to this"
        yield f"  {found.by_stored:.1%} from stored numbers alone, beyond the tolerance"
