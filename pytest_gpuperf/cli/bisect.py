"""``gpuperf bisect``."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from .. import units
from ..errors import GpuperfError
from ..provenance.git import DEEPEN
from ..provenance.repo import Repo
from ..records import Result, Run
from ..store import runs
from ..store.allowances import is_name
from ..store.project import Project
from ..work import KEY_PREFIX
from . import common

MOST_OF_A_RUN = 3
"""Benchmarks, the worst first. One commit often slows many."""


def declare(commands: common.Commands) -> None:
    text = "Find the commit that slowed a benchmark. Your tree is not touched."
    add = common.command(commands, "bisect", run, text).add_argument
    add("-k", metavar="NAME", help="a benchmark's name or whole id, or words as in pytest")
    add("good", nargs="?", metavar="GOOD", help="a commit at which it was fast")
    add("bad", nargs="?", default="HEAD", metavar="BAD", help="one at which it is slow; by default HEAD")
    add("--run", type=Path, dest="file", metavar="FILE", help="take all of that from the slower results of a run file")
    add("--count", action="store_true", help="only count, and time nothing")
    add("--target", metavar="NAME", help="only count, as on this NVIDIA card")
    add("--device", metavar="DEVICE", help="a torch device such as cpu")


def run(arguments: argparse.Namespace) -> int:
    if (repo := Repo.around(Path.cwd())) is None:
        raise GpuperfError(f"bisect needs git, and {Path.cwd()} is not in a git repository")
    if arguments.file and not (arguments.k or arguments.good):
        return _of_a_run(runs.load(arguments.file), arguments.file)
    if arguments.file or not (arguments.k and arguments.good):
        raise GpuperfError("give either -k NAME and a commit at which it was fast, or --run=FILE")
    good, bad = (_commit(repo, ref) for ref in (arguments.good, arguments.bad))
    if good == bad or not repo.leads_to(bad, good):
        raise GpuperfError(f"{arguments.good} does not come before {arguments.bad}; give the fast commit first")
    how = [f"--gpuperf-{name}={value}" for name in ("target", "device") if (value := getattr(arguments, name))]
    return _search(arguments.k, good, bad, [*how, *(["--gpuperf-count"] if arguments.count else [])])


def _of_a_run(whole: Run, file: Path) -> int:
    """Each search has a process of its own, as pytest needs."""
    slower = [each for each in whole.results if each.verdict == "slower" and each.reason != "allowed"]
    chosen = sorted((each for each in slower if each.good_commit not in (None, whole.commit)), key=_worst_first)
    if not (chosen and whole.commit):
        why = "names no earlier commit at which they passed" if slower else "has no slower result"
        common.say(f"{file} {why}, so there is nothing to bisect")
        return 1
    codes = []
    for result in chosen[:MOST_OF_A_RUN]:
        words = [f"-k={result.id}", *_as_in(whole, result), str(result.good_commit), whole.commit]
        codes.append(subprocess.call([sys.executable, "-m", "pytest_gpuperf", "bisect", *words]))
    if left := len(chosen[MOST_OF_A_RUN:]):
        common.say(f"{units.plural(left, 'more slower benchmark')} can be bisected with -k")
    return min(codes)


def _worst_first(result: Result) -> float:
    return -max(each.ratio or 1 for each in result.findings)


def _as_in(whole: Run, result: Result) -> list[str]:
    if "target" in whole.versions:
        return [f"--target={whole.device.key.removeprefix(KEY_PREFIX)}"]
    on_cpu = result.threads or (result.work and result.work.device == "cpu")
    return [*(["--count"] if result.median_s is None else []), *(["--device=cpu"] if on_cpu else [])]


def _search(expression: str, good: str, bad: str, how: list[str]) -> int:
    import pytest

    from .bisect_plugin import Search

    search = Search(expression, bad)
    with tempfile.TemporaryDirectory(prefix="gpuperf-bisect-") as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        # This package is imported already, and pytest would warn that it cannot rewrite its assertions.
        args = ["-qq", "--tb=short", "--assert=plain", "-p", "pytest_gpuperf.plugin", *how]
        args += [f"--gpuperf-against={good}", f"-ocache_dir={scratch}"]
        # A project may well keep its benchmarks out of a plain run.
        args += ["-m", "gpuperf", "-k", "", *_file(expression)]
        code = pytest.main(args, plugins=[search])
    common.say(*search.lines)
    if search.refusal or code != pytest.ExitCode.OK:
        raise GpuperfError(search.refusal or f"{expression} could not be bisected; see above")
    if not (search.bisector and search.bisector.outcomes):
        raise GpuperfError(f"{expression} could not be bisected")
    return 0 if any(search.bisector.outcomes) else 1


def _file(expression: str) -> list[str]:
    """That of a whole id, which pytest collects wherever it is."""
    name = expression.partition("::")[0]
    path = Project(Path.cwd()).root / name
    return [str(path)] if is_name(expression) and name.endswith(".py") and os.path.isfile(path) else []


def _commit(repo: Repo, ref: str) -> str:
    if commit := repo.obtain(ref):
        return commit
    for _ in repo.deepening():
        if commit := repo.resolve(ref):
            return commit
    advice = f"; this clone is shallow, so {DEEPEN}" if repo.shallow_ends else ""
    raise GpuperfError(f"{ref!r} is not a commit here{advice}")
