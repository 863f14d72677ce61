"""``gpuperf accept``."""

from __future__ import annotations

import argparse
from dataclasses import replace
from pathlib import Path

from ..errors import GpuperfError, suggest
from ..gate import update
from ..history.layout import History
from ..history.order import Position
from ..records import DeviceInfo, Result, Run
from ..render import summary
from ..store.baselines import Baselines
from . import common, keywords, targets
from .project import Project


def declare(commands: common.Commands) -> None:
    parser = common.command(commands, "accept", run, "Take chosen results into the baselines, with a reason.")
    parser.add_argument("file", type=Path, nargs="?", metavar="RUN", help="by default the last run in this project")
    parser.add_argument(
        "-k", metavar="EXPR", help="a name, or as in pytest; by default all but unchanged and inconclusive"
    )
    parser.add_argument("--reason", required=True, metavar="TEXT", help="kept in each entry, and shown in reports")
    targets.declare(parser, imports=True)


def run(arguments: argparse.Namespace) -> int:
    if not (reason := arguments.reason.strip()) or reason == "...":
        raise GpuperfError("--reason must say why the change is intended")
    project = Project()
    target = targets.Target(arguments, project)
    (source,) = targets.load_runs([arguments.file or project.last_run], arguments, project)
    chosen = _chosen(source, arguments.k)

    def accept(shelf: targets.Shelf) -> list[update.Change]:
        entries, changes = shelf[source.device.key], []
        entries.device = entries.device or DeviceInfo(source.device.key, source.device.name)
        for result in chosen:
            old = entries.get(result.id)
            old_s = old.anchor.median_s if old else None
            if not update.recordable(result):
                changes.append(update.Change(result.id, "skipped", old_s, result.median_s, result.detail))
                continue
            new = update.fresh(result, source, old)
            entries[result.id] = replace(new, anchor=replace(new.anchor, reason=reason))
            changes.append(update.Change(result.id, "replaced" if old else "added", old_s, new.anchor.median_s))
        if shelf.history and source.commit:
            _reach_branch(shelf.history, entries, source, project, [c.id for c in changes if c.action == "added"])
        return changes

    changes = target.change(accept, f"Accept a change\n\n{reason}")
    common.say(*summary.brief(replace(source, unmeasured=()), f"run {source.run_id}, into {target.shown}", changes))
    if target.folder:
        common.say(f"commit {target.folder / source.device.key}.json with the change")
    return 0


def _reach_branch(history: History, entries: Baselines, source: Run, project: Project, added: list[str]) -> None:
    """The run's own branch reads an older snapshot than the newest, or none. New entries can harm nobody there."""
    key, ancestors = source.device.key, Position(source, project.repo).ancestors()
    if not history.recorded_commits(key):
        history.put_baselines(key, entries, source.commit)
    elif added and (commit := history.nearest(key, ancestors)):
        snapshot = history.snapshot(key, commit)
        snapshot.update({name: entries[name] for name in added if name not in snapshot})
        history.put_snapshot(key, commit, snapshot)


def _chosen(source: Run, expression: str | None) -> list[Result]:
    if expression is None:
        chosen = [result for result in source.results if result.verdict not in ("unchanged", "inconclusive")]
        if not chosen:
            raise GpuperfError("no result of that run is slower, faster, new or incomparable; choose others with -k")
    else:
        ids = keywords.select([result.id for result in source.results], expression)
        if not (chosen := [result for result in source.results if result.id in ids]):
            names = summary.names_of(replace(source, unmeasured=())).values()
            raise GpuperfError(f"-k {expression!r} matches no result of that run; {suggest(expression, names)}")
    if not any(map(update.recordable, chosen)):
        raise GpuperfError(f"{chosen[0].id} cannot be a baseline: {chosen[0].detail}")
    return chosen
