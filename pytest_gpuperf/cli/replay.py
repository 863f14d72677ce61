"""``gpuperf tbe replay``. It measures through pytest, so its numbers are those that a test would get."""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .. import units
from ..errors import GpuperfError
from ..render import lines
from ..store import folders, formats, reading, writing
from ..store.project import Project
from ..tbe import TBEConfig, files, options
from . import common

if TYPE_CHECKING:
    from .replay_plugin import Outcome

SETTINGS = ("device", "device_key", "method", "l2", "warmup_ms", "warmup_iters", "max_ms", "max_iters")


def declare(commands: common.Commands) -> None:
    add = common.command(commands, "replay", run, "Time the lookups that configs describe.").add_argument
    add("paths", type=Path, nargs="+", metavar="PATH", help="JSON or YAML configs, or folders to search")
    add("--json", type=Path, metavar="FILE", help="write a run file, for gpuperf compare, show and record")
    add("--device", help="such as cpu or cuda:1")
    add("--backward", action="store_true", help="also run the backward pass, which updates the rows")
    for name, (choices, text) in options.CHOICES.items():
        add(f"--{name}", choices=choices, default=choices[0], help=f"{text}; by default {choices[0]}")


def run(arguments: argparse.Namespace) -> int:
    from .replay_plugin import Replays

    paths = _find(arguments.paths)
    out = sys.stdout
    if arguments.json:
        writing.check_writable(arguments.json, "--json")
        out = sys.stderr if writing.is_stream(arguments.json) else out
        if arguments.json.resolve() in map(Path.resolve, paths.values()):
            raise GpuperfError(f"--json would overwrite the config {arguments.json}")
    configs = {name: TBEConfig.load(path) for name, path in paths.items()}

    def tell(outcome: Outcome) -> None:
        common.say(*_lines(outcome, configs[outcome.name], max(map(len, paths))), file=out)
        out.flush()

    defaults = {"backward": False, **{name: choices[0] for name, (choices, _) in options.CHOICES.items()}}
    chosen = {name: value for name, value in vars(arguments).items() if name in defaults and value != defaults[name]}
    project = Project(Path.cwd())
    failed = Replays(configs, chosen, tell).run(project.root, _settings(arguments, project))
    common.say(f"{len(configs) - failed} of {units.plural(len(configs), 'config')} replayed", file=out)
    return int(bool(failed))


def _find(places: list[Path]) -> dict[str, Path]:
    found: dict[Path, str] = {}
    for place in places:
        taken, others = folders.scan(place, _is_config)
        if others:
            common.say(folders.passed_over(others, place, files.NOT_CONFIGS), file=sys.stderr)
        if not taken:
            raise GpuperfError(f"{place} holds no TBE config" if place.exists() else f"{place} does not exist")
        found |= dict(zip(taken, files.names(taken, place), strict=True))
    counts = Counter(found.values())
    return {name if counts[name] == 1 else path.as_posix(): path for path, name in found.items()}


def _is_config(path: Path) -> bool:
    """A damaged file counts as one, so that its fault is shown."""
    try:
        return files.may_be_config(path) and formats.kind_of(files.load_any(path)) == "tbe-config"
    except reading.BadFile:
        return True


def _settings(arguments: argparse.Namespace, project: Project) -> dict[str, object]:
    from ..devices import choice

    resolved = project.settings(*SETTINGS)
    given = {name: getattr(resolved, name) for name in SETTINGS if name in resolved.sources}
    given |= {"json": arguments.json} if arguments.json else {}
    return given | {"device": choice.resolve(arguments.device or resolved.device)}


def _lines(outcome: Outcome, config: TBEConfig, width: int) -> Iterator[str]:
    name = outcome.name.ljust(width)
    if outcome.failure or outcome.result is None:
        yield from f"{name}  FAILED: {outcome.failure}".splitlines()
        return
    what = [outcome.backend, units.plural(config.T, "feature"), f"{outcome.ids:,} ids", lines.figures(outcome.result)]
    yield f"{name}  {units.seconds(outcome.result.time_s):>8}  {', '.join(filter(None, what))}"
    yield from (f"  note: {note.text}" for note in outcome.result.notes)
