"""``gpuperf record``."""

import argparse
from pathlib import Path

from ..gate import ratchet
from ..history.order import Position
from ..history.recording import Recording
from ..records import Run
from ..render import summary
from . import common, targets


def declare(commands: common.Commands) -> None:
    parser = common.command(commands, "record", run, "Add runs of main to the history, and update the baselines.")
    parser.add_argument("runs", type=Path, nargs="+", metavar="RUN", help="run files or pytest-benchmark JSON")
    policy = "ratchet, the default, moves a baseline only for a confirmed gain; latest takes every commit's numbers"
    parser.add_argument("--policy", choices=ratchet.POLICIES, default="ratchet", help=policy)
    targets.declare(parser, imports=True)


def run(arguments: argparse.Namespace) -> int:
    target, repo = targets.Target(arguments), targets.repo()
    placed = [(each, Position(each, repo)) for each in targets.load_runs(arguments.runs, arguments)]
    placed.sort(key=lambda pair: (pair[1].time, pair[1].depth or 0))

    def record(shelf: targets.Shelf, each: Run, position: Position) -> list[str]:
        each = shelf.homed(each)
        name = f"run {each.run_id} of {(each.commit or 'no commit')[:9]}"
        known = shelf.history is not None and shelf.history.has_run(each)
        if known and target.folder is None:
            return [f"{name} is recorded already"]
        recording, entries = Recording(each, position, arguments.policy), shelf[each.device.key]
        if shelf.history and not target.folder:
            recording.take_accepted(shelf.history, entries, shelf.history.newest(each.device.key))
        changes = recording.into_baselines(entries)
        if shelf.history and not known:
            recording.into_history(shelf.history, entries)
        warnings = ["note: this run's tree had uncommitted changes"] * each.dirty
        warnings += ["note: this run was not of main; `gpuperf allow` approves a branch's change"] * (
            each.on_main is False
        )
        return [*summary.brief(each, f"{name}, into {target.shown}", changes), *warnings]

    def record_all(shelf: targets.Shelf) -> list[str]:
        return [line for pair in placed for line in record(shelf, *pair)]

    commits = dict.fromkeys((each.commit or "a run")[:12] for each, _ in placed)
    message = f"Record {', '.join(commits) if len(commits) <= 3 else f'{len(commits)} commits'}"
    common.say(*target.change(record_all, message, publishes=True))
    return 0
