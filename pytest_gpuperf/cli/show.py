"""``gpuperf show``."""

import argparse
from pathlib import Path

from ..errors import GpuperfError
from ..render import renderer, summary, sweeps
from ..store import runs, writing
from . import common


def declare(commands: common.Commands) -> None:
    text = "Show runs as tables and plots, with devices or commits side by side."
    parser = common.command(commands, "show", run, text)
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="run files or pytest-benchmark JSON")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write a row for each measurement")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write one offline page of tables and plots")


def run(arguments: argparse.Namespace) -> int:
    loaded = list(map(runs.load, arguments.runs))
    labelled = sweeps.labelled(loaded)
    wanted = {name: (renderer(name), path) for name in ("csv", "html") if (path := getattr(arguments, name))}
    for name, (_, path) in wanted.items():
        writing.check_writable(path, f"--{name}")
        if path.resolve() in map(Path.resolve, arguments.runs):
            raise GpuperfError(f"--{name} would overwrite the run file {path}")
    for name, (module, path) in wanted.items():
        writing.write_text(path, module.of(loaded if name == "csv" else labelled))
    if not any(writing.is_stream(path) for _, path in wanted.values()):
        for sweep in sweeps.sweeps(labelled):
            common.say(*sweeps.as_text(sweep), "")
        for path, each in zip(arguments.runs, loaded, strict=True):
            common.say(f"{path}: {summary.tally(each)}", *summary.notes(each, summary.names_of(each)))
    return 0
