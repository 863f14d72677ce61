"""``gpuperf accept``."""

import argparse
import functools
from dataclasses import replace
from pathlib import Path

from .. import settings, values
from ..errors import GpuperfError, suggest
from ..gate.entries import Change, accepted, recordable
from ..history.layout import History
from ..history.order import Position
from ..records import Result, Run
from ..render import summary
from ..render.hints import is_acceptable
from ..store import location
from ..store.baselines import Baselines
from ..store.project import Project
from . import common, keywords, targets


def declare(commands: common.Commands) -> None:
    parser = common.command(commands, "accept", run, "Take chosen results into the baselines, with a reason.")
    parser.add_argument("file", type=Path, nargs="?", metavar="RUN", help="by default the last run in this project")
    parser.add_argument("-k", metavar="EXPR", help="a name, or as in pytest; default: all but unchanged, inconclusive")
    parser.add_argument("--verdict", metavar="VERDICTS", help="only results with one of these, such as slower,new")
    parser.add_argument("--from-run", metavar="ID", help="refuse a run whose id does not end like this")
    parser.add_argument("--reason", required=True, metavar="TEXT", help="kept in each entry, and shown in reports")
    targets.declare(parser, imports=True)


def run(arguments: argparse.Namespace) -> int:
    if not (reason := arguments.reason.strip()) or reason == "...":
        raise GpuperfError("--reason must say why the change is intended")
    target, path = targets.Target(arguments), arguments.file or Project(Path.cwd()).last_run
    if not (arguments.file or path.exists()):
        raise GpuperfError(f"there is no last run at {path}; run pytest --gpuperf first, or name a run file")
    (source,) = targets.load_runs([path], arguments)
    if not source.run_id.endswith(arguments.from_run or ""):
        raise GpuperfError(f"{path} holds another run than {arguments.from_run}; rerun the tests, and use their hint")
    chosen = _chosen(source, arguments.k, arguments.verdict)

    def accept(shelf: targets.Shelf) -> list[Change]:
        nonlocal source
        source = shelf.homed(source)
        entries = shelf[source.device.key]
        changes = entries.take(source, chosen, functools.partial(accepted, source, reason))
        if shelf.history and source.commit:
            _reach_branch(shelf.history, entries, source, [c.id for c in changes if c.action == "added"])
        return changes

    changes = target.change(accept, f"Accept a change\n\n{reason}")
    common.say(*summary.brief(replace(source, unmeasured=()), f"run {source.run_id}, into {target.shown}", changes))
    if target.folder:
        common.say(f"commit {location.shown(target.folder / source.device.key, Path.cwd())}.json with the change")
    return 0


def _reach_branch(history: History, entries: Baselines, source: Run, added: list[str]) -> None:
    """The run's own branch reads an older snapshot than the newest, or none. New entries can harm nobody there."""
    key, ancestors = source.device.key, Position(source, targets.repo()).ancestors()
    if not history.recorded_commits(key):
        history.put_baselines(key, entries, source.commit)
    elif added and (commit := history.nearest(key, ancestors)):
        snapshot = history.snapshot(key, commit)
        snapshot.update({name: entries[name] for name in added if name not in snapshot})
        history.put_snapshot(key, commit, snapshot)


def _chosen(source: Run, expression: str | None, verdicts: str | None) -> list[Result]:
    if verdicts is not None:
        wanted = settings.checked(values.verdicts, "verdict", verdicts, "--verdict")
        source = replace(source, results=tuple(r for r in source.results if r.verdict in wanted and is_acceptable(r)))
    if expression is None:
        chosen = [each for each in source.results if verdicts or each.verdict not in ("unchanged", "inconclusive")]
        if not chosen:
            sought = verdicts or "slower, faster, new or incomparable"
            raise GpuperfError(f"no result of that run is {sought}; choose others with -k")
    else:
        ids = keywords.select([result.id for result in source.results], expression)
        if not (chosen := [result for result in source.results if result.id in ids]):
            names = summary.names_of(replace(source, unmeasured=())).values()
            raise GpuperfError(f"-k {expression!r} matches no result of that run; {suggest(expression, names)}")
    if not any(map(recordable, chosen)):
        raise GpuperfError(f"{chosen[0].id} cannot be a baseline: {chosen[0].detail}")
    return chosen
