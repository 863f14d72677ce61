"""``gpuperf bisect``."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from ..errors import GpuperfError
from ..provenance.git import DEEPEN
from ..provenance.repo import Repo
from ..store.allowances import is_name
from ..store.project import Project
from . import common


def declare(commands: common.Commands) -> None:
    text = "Find the commit that slowed a benchmark. Your tree is not touched."
    add = common.command(commands, "bisect", run, text).add_argument
    add("-k", required=True, metavar="NAME", help="a benchmark's name or whole id, or words as in pytest")
    add("good", metavar="GOOD", help="a commit at which it was fast")
    add("bad", nargs="?", default="HEAD", metavar="BAD", help="one at which it is slow; by default HEAD")


def run(arguments: argparse.Namespace) -> int:
    import pytest

    from .bisect_plugin import Search

    if (repo := Repo.around(Path.cwd())) is None:
        raise GpuperfError(f"bisect needs git, and {Path.cwd()} is not in a git repository")
    good, bad = (_commit(repo, ref) for ref in (arguments.good, arguments.bad))
    if good == bad or not repo.descends(bad, good):
        raise GpuperfError(f"{arguments.good} does not come before {arguments.bad}; give the fast commit first")
    search = Search(arguments.k, bad)
    with tempfile.TemporaryDirectory(prefix="gpuperf-bisect-") as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        # This package is imported already, and pytest would warn that it cannot rewrite its assertions.
        args = ["-qq", "--tb=short", "--assert=plain", "-p", "pytest_gpuperf.plugin"]
        args += [f"--gpuperf-against={good}", f"-ocache_dir={scratch}"]
        # A project may well keep its benchmarks out of a plain run.
        args += ["-m", "gpuperf", "-k", "", *_file(arguments.k)]
        code = pytest.main(args, plugins=[search])
    common.say(*search.lines)
    if search.refusal or code != pytest.ExitCode.OK:
        raise GpuperfError(search.refusal or f"{arguments.k} could not be bisected; see above")
    if not (search.bisector and search.bisector.outcomes):
        raise GpuperfError(f"{arguments.k} could not be bisected")
    return 0 if any(search.bisector.outcomes) else 1


def _file(expression: str) -> list[str]:
    """That of a whole id, which pytest collects wherever it is."""
    name = expression.partition("::")[0]
    path = Project(Path.cwd()).root / name
    return [str(path)] if is_name(expression) and name.endswith(".py") and os.path.isfile(path) else []


def _commit(repo: Repo, ref: str) -> str:
    if commit := repo.resolve(ref):
        return commit
    advice = f"; this clone is shallow, so {DEEPEN}" if repo.shallow_ends else ""
    raise GpuperfError(f"{ref!r} is not a commit here{advice}")
