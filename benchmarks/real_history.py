"""The gate on counts, over a public project's own commits, with a race as the judge of what it says.

``python -m benchmarks.real_history CLONE PACKAGE LOG count`` holds each of the last 100 commits that touch PACKAGE to
its parent, with ``real_suites/PACKAGE_suite.py``. ``race`` then times what failed against the parent, and ``misses``
what passed although its counts differ or a file that it runs was edited. Each appends to LOG, and prints its totals.
Make CLONE with ``git clone --no-checkout``, and install the package's dependencies.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_gpuperf import cli

from . import forks

Row = dict[str, Any]
SUITE = "gpuperf_suite"


class Clone:
    def __init__(self, folder: Path, package: str) -> None:
        self.folder, self.package = folder.resolve(), package
        self.tip = self.git("rev-parse", "origin/HEAD")
        self.git("symbolic-ref", "HEAD", "refs/heads/measured")

    def git(self, *args: str) -> str:
        identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        return subprocess.check_output(["git", *identity, *args], cwd=self.folder, text=True).strip()

    def check_out(self, commit: str) -> str:
        """Commit the package as it was then, with the suite, so that the old side of a race has that too."""
        self.git("restore", f"--source={commit}", "--staged", "--worktree", self.package)
        (suite := self.folder / SUITE).mkdir(exist_ok=True)
        shutil.copy(Path(__file__).parent / f"real_suites/{self.package}_suite.py", suite / "test_suite.py")
        (suite / "pytest.ini").write_text("[pytest]\npythonpath = ..\n")
        self.git("add", f"{SUITE}/test_suite.py", f"{SUITE}/pytest.ini")
        self.git("commit", "-q", "--allow-empty", "-m", commit)
        return self.git("rev-parse", "HEAD")

    def pytest(self, *args: str) -> list[Row]:
        out = self.folder.with_suffix(".json")
        out.unlink(missing_ok=True)
        forks.pytest(self.folder / SUITE, f"--gpuperf-json={out}", "--gpuperf-main-branch=measured", *args)
        return list(json.loads(out.read_text())["results"]) if out.exists() else []


def count(clone: Clone, commits: int) -> Iterator[Row]:
    """Each commit is accepted once it has been judged, so that the next is held to it alone."""
    history = clone.git(
        "log", "--first-parent", f"-{commits + 1}", "--format=%H", clone.tip, "--", clone.package
    ).split()
    for commit in reversed(history):
        clone.check_out(commit)
        results = clone.pytest("--gpuperf-count")
        accept = ["accept", "-k", "test", "--reason=Next", f"--baselines={clone.folder / SUITE / 'baselines'}"]
        with contextlib.redirect_stdout(None):
            cli.main([*accept, str(clone.folder.with_suffix(".json"))])
        edited = set(clone.git("diff", "--name-only", f"{commit}^", commit).split())
        for each in results if commit != history[-1] else ():
            files = {line["file"].removeprefix("../") for line in (each["work"] or {"lines": []})["lines"]}
            failed = [finding["reason"] for finding in each["findings"] if finding["verdict"] == "slower"]
            facts = {key: each[key] for key in ("id", "verdict", "ratio", "detail", "lines")}
            yield {"commit": commit, **facts, "failed": failed, "edited": not files.isdisjoint(edited)}


def race(clone: Clone, rows: list[Row]) -> Iterator[Row]:
    for commit in dict.fromkeys(row["commit"] for row in rows):
        parent = clone.check_out(f"{commit}^")
        clone.check_out(commit)
        ids = [row["id"] for row in rows if row["commit"] == commit]
        for each in clone.pytest(f"--gpuperf-against={parent}", "--gpuperf-confirm-budget=90s", *ids):
            timed = each["findings"][0]
            yield {"commit": commit, "id": each["id"], "timed": timed["verdict"], "time_ratio": each["ratio"]}


def report(rows: list[Row]) -> Iterator[str]:
    counted = [row for row in rows if "verdict" in row]
    timed = {(row["commit"], row["id"]): row for row in rows if "timed" in row}
    yield f"{len({row['commit'] for row in counted})} commits: {dict(Counter(row['verdict'] for row in counted))}"
    yield f"{sum(row['ratio'] == 1 for row in counted)} of {len(counted)} weigh the same as in the parent"
    for row in counted:
        race = timed.get((row["commit"], row["id"]), {})
        if row["failed"] or race.get("timed") == "slower":
            raced = f"{race.get('timed')} {race.get('time_ratio')}"
            yield f"{row['commit'][:8]} {row['id']}: {row['detail']}; raced: {raced}"
    passed = [
        timed[key]["timed"] for row in counted if not row["failed"] and (key := (row["commit"], row["id"])) in timed
    ]
    yield f"Passed, and raced all the same: {dict(Counter(passed))}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    parser.add_argument("package")
    parser.add_argument("log", type=Path)
    parser.add_argument("step", choices=("count", "race", "misses", "report"))
    parser.add_argument("--commits", type=int, default=100)
    parser.add_argument("--preload", nargs="*", default=[], help="dependencies to import once")
    arguments = parser.parse_args()
    forks.preload(*arguments.preload)
    clone = Clone(arguments.clone, arguments.package)
    arguments.log.touch()

    def logged() -> list[Row]:
        return list(map(json.loads, arguments.log.read_text().splitlines()))

    raced = {(row["commit"], row["id"]) for row in logged() if "timed" in row}
    waiting = [row for row in logged() if "verdict" in row and (row["commit"], row["id"]) not in raced]
    steps = {
        "count": lambda: count(clone, arguments.commits),
        "race": lambda: race(clone, [row for row in waiting if row["failed"]]),
        "misses": lambda: race(clone, [row for row in waiting if row["edited"] or row["ratio"] not in (1, None)]),
        "report": tuple,
    }
    with arguments.log.open("a") as log:
        for row in steps[arguments.step]():
            print(json.dumps(row), file=log, flush=True)
    print("\n".join(report(logged())))


if __name__ == "__main__":
    main()
