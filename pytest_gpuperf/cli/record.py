"""``gpuperf record``."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from ..gate import count_entries, ratchet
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
    target = targets.Target(arguments)
    repo = targets.repo()
    placed = [(each, Position(each, repo)) for each in targets.load_runs(arguments.runs, arguments)]
    placed.sort(key=lambda pair: (pair[1].time, pair[1].depth or 0))

    def record(shelf: targets.Shelf) -> list[str]:
        return [line for each, at in placed for line in _record(each, at, arguments.policy, shelf, target)]

    commits = dict.fromkeys((each.commit or "a run")[:12] for each, _ in placed)
    what = ", ".join(commits) if len(commits) <= 3 else f"{len(commits)} commits"
    common.say(*target.change(record, f"Record {what}", publishes=True))
    return 0


def _record(whole: Run, position: Position, policy: str, shelf: targets.Shelf, target: targets.Target) -> Iterator[str]:
    name = f"run {whole.run_id} of {(whole.commit or 'no commit')[:9]}"
    history = shelf.history
    own, *counts = map(shelf.homed, count_entries.parts(whole))
    is_known = history is not None and history.has_run(own)
    if is_known and not target.folder:
        yield f"{name} is recorded already"
        return
    recordings = [Recording(source, position, policy) for source in (own, *counts)]
    for source, recording in zip((own, *counts), recordings, strict=True):
        entries = shelf[source.device.key]
        if history and not target.folder:
            recording.take_accepted(history, entries, history.newest(source.device.key))
        changes = recording.into_baselines(entries)
        if history and not is_known:
            entries = recording.into_history(history, entries)
        if source is own:
            own_entries = entries
            yield from summary.brief(source, f"{name}, into {target.shown}", changes)
        else:
            yield from summary.of_counts(source, changes)
    if history and not is_known:
        figures = recordings[0].summary(own_entries, whole, recordings[1:])
        history.put_run(own, figures)  # Last: once this is there, the run counts as recorded.
    if whole.dirty:
        yield "note: this run's tree had uncommitted changes"
    if whole.on_main is False:
        yield "note: this run was not of main; `gpuperf allow` approves a branch's change"
