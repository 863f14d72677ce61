"""``gpuperf accept``."""

import argparse
import functools
from dataclasses import replace
from pathlib import Path

from .. import settings, values
from ..errors import GpuperfError, suggest
from ..gate import count_entries
from ..gate.entries import accepted, recordable
from ..history import acceptance
from ..history.order import Position
from ..provenance.mainline import Mainline
from ..records import Result, Run
from ..render import summary
from ..render.hints import is_acceptable
from ..store import location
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
    reason = common.reason(arguments)
    target = targets.Target(arguments)
    path = common.run_file(arguments, Project(Path.cwd()))
    (given,) = targets.load_runs([path], arguments)
    common.check_run_id(given, path, arguments)
    ids = {each.id for each in _chosen(given, arguments.k, arguments.verdict)}
    position = Position(given, targets.repo() if target.history else None)

    def accept(shelf: targets.Shelf) -> list[str]:
        printed: list[str] = []
        files = []
        waits = False
        for source in map(shelf.homed, count_entries.parts(given)):
            key = source.device.key
            chosen = [each for each in source.results if each.id in ids]
            if not chosen:
                continue
            if target.folder:
                changes = shelf[key].take(source, chosen, functools.partial(accepted, source, reason))
                files.append(location.shown(shelf[key].path, Path.cwd()))
            else:
                assert shelf.history is not None
                is_on_main = _is_on_main(source, position, shared=arguments.push)
                changes, waits = acceptance.accept(shelf.history, source, chosen, reason, position, is_on_main)
            if printed:
                printed += summary.of_counts(source, changes)
            else:
                printed += summary.brief(
                    replace(source, unmeasured=()), f"run {source.run_id}, into {target.shown}", changes
                )
        if files:
            printed.append(f"commit {' and '.join(files)} with the change")
        return [*printed, *(_while_it_waits(given) if waits else ())]

    common.say(*target.change(accept, f"Accept a change\n\n{reason}"))
    return 0


def _while_it_waits(source: Run) -> list[str]:
    what = "those very edits" if source.dirty else str(source.commit)[:7]
    main = "the remote's main" if source.on_main and not source.dirty else "main"
    return [
        f"that code is not on {main}, so this holds only for commits that have {what}",
        "a squash or a rebase loses it; `gpuperf allow` survives both",
    ]


def _is_on_main(source: Run, position: Position, *, shared: bool) -> bool:
    """To those who share a history, main is the remote's."""
    if position.repo is None or any(each.imported for each in source.results):
        return source.on_main is not False
    main = Mainline(position.repo, Project(Path.cwd()).settings("main_branch").main_branch)
    published = main.has_published(str(source.commit)) if shared else None
    return bool(source.on_main or main.contains(str(source.commit))) if published is None else published


def _chosen(source: Run, expression: str | None, verdicts: str | None) -> list[Result]:
    if verdicts is not None:
        wanted = settings.checked(values.verdicts, "verdict", verdicts, "--verdict")
        results = tuple(each for each in source.results if each.verdict in wanted and is_acceptable(each))
        source = replace(source, results=results)
    if expression is None:
        chosen = [each for each in source.results if verdicts or each.verdict not in ("unchanged", "inconclusive")]
        if not chosen:
            sought = verdicts or "slower, faster, new or incomparable"
            raise GpuperfError(f"no result of that run is {sought}; choose others with -k")
    else:
        ids = keywords.select([result.id for result in source.results], expression)
        chosen = [result for result in source.results if result.id in ids]
        if not chosen:
            names = summary.names_of(replace(source, unmeasured=())).values()
            raise GpuperfError(f"-k {expression!r} matches no result of that run; {suggest(expression, names)}")
    if not any(map(recordable, chosen)):
        raise GpuperfError(f"{chosen[0].id} cannot be a baseline: {chosen[0].detail}")
    return chosen
