"""``gpuperf allow``."""

import argparse
import contextlib
from collections.abc import Iterator
from pathlib import Path

from .. import settings, units, values
from ..errors import GpuperfError, nearest, suggest
from ..gate import proposal
from ..records import Run, Terms
from ..render import summary
from ..store import allowances, location, runs
from ..store.project import Project
from . import common, keywords


def declare(commands: common.Commands) -> None:
    parser = common.command(
        commands, "allow", run, "Approve a slower, new, changed or removed benchmark in its branch."
    )
    add = parser.add_argument
    add("file", type=Path, nargs="?", metavar="RUN", help="by default the last run in this project")
    add("-k", metavar="EXPR", help="a name, or as in pytest; by default all that is slower, new, changed or gone")
    add("--reason", required=True, metavar="TEXT", help="shown by the gate, and kept with the baseline")
    add("--up-to", metavar="30%", help="by default what was measured, plus the tolerance. With -k NAME it needs no run")
    add("--from-run", metavar="ID", help="refuse a run whose id does not end like this")
    add("--rootdir", type=Path, metavar="DIR", help="pytest's rootdir, if it is not the one around this folder")


def run(arguments: argparse.Namespace) -> int:
    if arguments.rootdir and not arguments.rootdir.is_dir():
        raise GpuperfError(f"--rootdir {arguments.rootdir} is not a folder")
    reason, project = common.reason(arguments), Project(Path.cwd() / (arguments.rootdir or ""))
    given, root = arguments.up_to, arguments.rootdir or project.root
    up_to = None if given is None else settings.checked(values.fraction, "bound", given, "--up-to")
    name = (arguments.k or "").strip()
    if up_to is not None and allowances.is_name(name) and not (arguments.file or arguments.from_run):
        wanted = {name: Terms(up_to=up_to)}
        common.say(*_doubts(name, project))
    else:
        source = runs.load(path := common.run_file(arguments, project))
        common.check_run_id(source, path, arguments)
        wanted = _from_run(source, arguments.k, up_to)
    path = allowances.save(root, reason, wanted)
    common.say(*(f"{key}: {_words(terms)}" for key, terms in wanted.items()))
    common.say(f"commit {location.shown(path, Path.cwd())} with the change")
    return 0


def _doubts(name: str, project: Project) -> Iterator[str]:
    """The last run may be of another branch, so it only advises."""
    with contextlib.suppress(GpuperfError):
        known = {each for key in runs.load(project.last_run).ids for each, _ in allowances.names(key, ())}
        if known and name not in known:
            guess = f"; did you mean {match}?" if (match := nearest(name, known, 0.6)) else ""
            yield f"note: {name} is taken as a whole name, and the last run has no such benchmark{guess}"


def _ids(source: Run) -> list[str]:
    recorded = (each for each in (*source.unmeasured, *source.gone) if each.is_recorded)
    return [*(each.id for each in source.results), *(each.id for each in recorded)]


def _from_run(source: Run, expression: str | None, up_to: float | None) -> dict[str, Terms]:
    chosen = None if expression is None else keywords.select(_ids(source), expression)
    if expression is not None and not chosen:
        advice = suggest(expression, summary.names_of(source).values())
        raise GpuperfError(f"-k {expression!r} matches no result of that run; {advice}")
    if wanted := proposal.propose(source, chosen, up_to):
        return wanted
    for result in (each for each in source.results if each.id in (chosen or ()) or each.verdict == "slower"):
        if not proposal.can_be_allowed(result):
            raise GpuperfError(f"{result.id} is held to a limit in its test, so change that: {result.detail}")
    if up_to is not None and proposal.propose(source, chosen):
        raise GpuperfError("--up-to is for a benchmark that still runs; leave it out to allow one to go")
    what = "nothing in that run is" if chosen is None else f"what -k {expression!r} matches is not"
    raise GpuperfError(f"{what} slower, new, changed or gone; to allow a slowdown all the same, give -k and --up-to")


def _words(terms: Terms) -> str:
    parts = (
        terms.was and f"renamed from {terms.was}",
        terms.admit and f"may be {terms.admit}",
        terms.up_to is not None and f"up to {units.percent(terms.up_to)} slower",
        terms.with_main and "counting what main has added",
        terms.memory is not None and f"up to {units.percent(terms.memory)} more memory",
        terms.waits and f"up to {units.plural(terms.waits, 'wait')} for the host",
        terms.graphs and f"up to {units.plural(terms.graphs, 'compiled graph')}",
        terms.spills and f"up to {units.plural(terms.spills, 'spilled byte')} a thread",
        terms.eager and "may fall back to eager",
    )
    return ", ".join(part for part in parts if part)
