"""How often the gate cries wolf, and how much it catches, beside pytest-benchmark's rules and PyTorch's.

``python -m benchmarks.gate LOG [CASE ...] [--busy]`` appends each run's verdicts to LOG, and prints the totals in it.
Every case records baselines of its own, and uses default settings. With ``--beside=COMMIT`` each case is also run
with that commit of the plugin, in turns.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import json
import math
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
import venv
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import release
from .release import CHECKOUT

NEIGHBOUR = "import numpy, os\nx, parent = numpy.ones(1 << 23), os.getppid()\nwhile os.getppid() == parent: x += 1"
Row = dict[str, Any]
Stats = dict[str, float]
PEER_RULES: dict[str, Callable[[Stats, Stats], bool]] = {
    "pytest-benchmark median:5%": lambda old, new: new["median"] > 1.05 * old["median"],
    "pytest-benchmark min:5%": lambda old, new: new["min"] > 1.05 * old["min"],
    "PyTorch z >= 2": lambda old, new: new["mean"] - old["mean"] >= 2 * old["stddev"],
}


class Project:
    def __init__(self, folder: Path, source: str, *, git: bool, plugin: Path = CHECKOUT, **env: str) -> None:
        self.folder = folder
        self.plugin = plugin
        self.env = {"PYTHONPATH": str(plugin), **env}
        shutil.copytree(CHECKOUT / source, folder, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "pytest.ini").write_text("[pytest]\n")
        (folder / ".gitignore").write_text("build/\n*.so\n")
        identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        for args in (["init"], ["add", "-A"], [*identity, "commit", "-m", "Add kernels"]) if git else ():
            subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True)

    def pytest(self, *args: str, **env: str) -> tuple[Any, float]:
        (out := self.folder.with_suffix(".json")).unlink(missing_ok=True)
        command = [sys.executable, "-B", "-m", "pytest", "-p", "pytest_gpuperf.plugin", *args[:-1], f"{args[-1]}={out}"]
        began = time.monotonic()
        subprocess.run(command, cwd=self.folder, env={**os.environ, **self.env, **env}, capture_output=True)
        return json.loads(out.read_text()), time.monotonic() - began

    def record(self, *, edit: bool = True) -> Project:
        self.recording_s = self.pytest("--gpuperf", "--gpuperf-update", "--gpuperf-json")[1]
        for path in self.folder.glob("test_*.py" if edit else "none"):
            path.write_text(path.read_text() + "# A comment.\n")
        return self

    def gate(self, case: str, repeats: int = 10, **env: str) -> Row:
        if (source := self.folder / "kernels.py").exists():
            source.write_text(source.read_text().replace("REPEATS = 10", f"REPEATS = {repeats}"))
        run, seconds = self.pytest("--gpuperf", "--gpuperf-json", **env)
        if source.exists():
            source.write_text(source.read_text().replace(f"REPEATS = {repeats}", "REPEATS = 10"))
        keys = ("id", "verdict", "reason", "ratio", "median_s", "detail")
        return {
            "case": case,
            "seconds": seconds,
            "results": [{key: row[key] for key in keys} for row in run["results"]],
        }

    def peers(self, repeats: int) -> Row:
        run, seconds = self.pytest("--benchmark-json", REPEATS=str(repeats))
        keys = ("median", "min", "mean", "stddev")
        figures = [{key: row["stats"][key] for key in keys} for row in run["benchmarks"]]
        return {"case": "peers", "seconds": seconds, "repeats": repeats, "stats": figures}


def install(folder: Path, version: int, repeats: int) -> None:
    """A distribution that decides how much work the kernels do."""
    (info := folder / f"dependency-{version}.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: dependency\nVersion: {version}\n")
    (info / "RECORD").write_text("dependency.py,,\n")
    (folder / "dependency.py").write_text(f"REPEATS = {repeats}\n")


Make = Callable[..., Project]
"""Makes a fresh copy of ``benchmarks/gate_project``."""


def upgraded(make: Make) -> Iterator[Row]:
    project, _ = _with_upgrade(make)
    yield project.gate("dependency 30% slower")
    install(harmless := project.folder.parent / "harmless/site-packages", 3, 10)
    yield project.gate("dependency upgraded harmlessly", PYTHONPATH=f"{project.plugin}{os.pathsep}{harmless}")


def upgraded_and_raced(make: Make) -> Iterator[Row]:
    project, python = _with_upgrade(make)
    yield project.gate("dependency 30% slower, race_python", GPUPERF_RACE_PYTHON=str(python))


def _with_upgrade(make: Make) -> tuple[Project, Path]:
    """A project whose dependency has become slower since it was recorded, and a Python that has the old one."""
    project = make(git=True, DEPENDENCY="1")
    venv.create(old := project.folder.with_name("old"), symlinks=True)
    (before,) = old.glob("lib/*/site-packages")
    after = project.folder.with_name("site-packages")
    (before / "shared.pth").write_text(sysconfig.get_path("purelib"))
    install(before, 1, 10)
    install(after, 2, 13)
    project.env["PYTHONPATH"] = f"{project.plugin}{os.pathsep}{before}"
    project.record(edit=False)
    project.env["PYTHONPATH"] = f"{project.plugin}{os.pathsep}{after}"
    return project, old / "bin/python"


def built(make: Make) -> Iterator[Row]:
    """The first race has begun when a second process reaches the test."""
    project = make("benchmarks/extension_project", git=True)
    folder = project.folder.parent
    starts, builds = folder / "starts", folder / "builds"
    project.env |= {"STARTS": str(starts), "GPUPERF_RACE_WRITABLE": f"{starts},{builds}"}
    build = shlex.join([sys.executable, "setup.py", "-q", "build_ext", "--inplace"])
    subprocess.run(build, shell=True, cwd=project.folder, check=True)
    project.env |= {"GPUPERF_BUILD_COMMAND": f"{build} && echo >> {builds}", "XDG_CACHE_HOME": str(folder / "cache")}
    project.record()
    for number in range(3):
        starts.write_text("")
        builds.write_text("")
        row = project.gate(f"extension, {'later' if number else 'first'} run")
        (began, parent), *others = map(str.split, starts.read_text().splitlines())
        waited = next((float(moment) - float(began) for moment, pid in others if pid != parent), math.nan)
        yield row | {"remark": f"{len(builds.read_text())} built, race after {waited:.1f} s"}


def untouched(make: Make) -> Iterator[Row]:
    project = make(git=True).record(edit=False)
    for _ in range(2):
        row = project.gate("git, nothing changed")
        yield row | {"remark": f"{row['seconds'] / project.recording_s:.2f}x a recording"}


def edited(make: Make, case: str, repeats: int = 10, **given: Any) -> Iterator[Row]:
    yield make(**given).record().gate(case, repeats)


def without_git(make: Make) -> Iterator[Row]:
    project = make(git=False).record()
    yield project.gate("no git, a comment edited")
    yield project.gate("no git, 40% more work", 14)


def outside_git(make: Make) -> Iterator[Row]:
    yield make(git=True).record(edit=False).gate("twice the work, by a cause outside git", REPEATS="20")


def steady(make: Make) -> Iterator[Row]:
    project = make(git=True, STEADY="1").record(edit=False)
    yield project.gate("steady, unchanged")
    yield project.gate("steady, 20% slower by a cause outside git", REPEATS="12")


def peers(make: Make) -> Iterator[Row]:
    project = make(git=False)
    yield from (project.peers(repeats) for repeats in (10, 11, 10))


CASES: dict[str, Callable[[Make], Iterator[Row]]] = {
    "untouched": untouched,
    "comment": functools.partial(edited, case="git, a comment edited", git=True),
    "more-work": functools.partial(edited, case="git, 10% more work", repeats=11, git=True),
    "no-git": without_git,
    "dependency": upgraded,
    "race-python": upgraded_and_raced,
    "extension": built,
    "outside": outside_git,
    "steady": steady,
    "threads": functools.partial(edited, case="git, a comment edited, 2 threads", git=True, THREADS="2"),
    "example": functools.partial(edited, case="example suite, a comment edited", source="tests/kernels", git=True),
    "peers": peers,
}


def run_case(case: str, plugin: Path) -> Iterator[Row]:
    with tempfile.TemporaryDirectory(prefix="gpuperf-gate-") as scratch:

        def make(source: str = "benchmarks/gate_project", **given: Any) -> Project:
            return Project(Path(scratch, "project"), source, plugin=plugin, **given)

        yield from CASES[case](make)


def report(rows: list[Row]) -> Iterator[str]:
    groups = defaultdict(list)
    for row in rows:
        groups[row["case"], row["label"]].append(row)
    yield "| Case | With | Benchmarks | Failed | Inconclusive | Raced | Runs red | Seconds a run | Each run |"
    yield "|---" * 9 + "|"
    for (case, label), runs in sorted(groups.items()):
        seconds = f"{statistics.median(run['seconds'] for run in runs):.0f}"
        if case == "peers":
            yield from (f"| {rule} | {label} | {cells} | {seconds} | |" for rule, cells in _by_peers(runs))
            continue
        results = [result for run in runs for result in run["results"]]
        counts = Counter(result["verdict"] for result in results)
        red = sum(any(result["verdict"] == "slower" for result in run["results"]) for run in runs)
        raced = sum("raced against" in result["detail"] for result in results)
        verdicts = f"{counts.total()} | {counts['slower']} | {counts['inconclusive']} | {raced}"
        remarks = "; ".join(run["remark"] for run in runs if "remark" in run)
        yield f"| {case} | {label} | {verdicts} | {red} of {len(runs)} | {seconds} | {remarks} |"


def _by_peers(runs: list[Row]) -> Iterator[tuple[str, str]]:
    changes = (("unchanged", 10), ("10% more work", 11))
    for (rule, fails), (change, repeats) in itertools.product(PEER_RULES.items(), changes):
        failed = [
            list(map(fails, old["stats"], new["stats"]))
            for old, new in itertools.permutations(runs, 2)
            if (old["repeats"], new["repeats"]) == (10, repeats)
        ]
        red = f"{sum(map(any, failed))} of {len(failed)}"
        yield f"{rule}, {change}", f"{sum(map(len, failed))} | {sum(map(sum, failed))} | | | {red}"


@contextlib.contextmanager
def neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) as process:
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument("cases", nargs="*", help=f"by default all: {' '.join(CASES)}; `none` only reports")
    parser.add_argument("--busy", action="store_true", help="run beside a process that keeps a core and memory busy")
    parser.add_argument("--beside", metavar="COMMIT")
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*CASES, "none"}:
        parser.error(f"no case {unknown.pop()!r}")
    cases = [case for case in arguments.cases or CASES if case != "none"]
    with contextlib.ExitStack() as stack:
        log = stack.enter_context(arguments.log.open("a"))
        plugins = {"this checkout": CHECKOUT}
        if arguments.beside:
            plugins[arguments.beside] = stack.enter_context(release.exported(arguments.beside))
        if arguments.busy:
            stack.enter_context(neighbour())
        for _, case, name in itertools.product(range(arguments.runs), cases, plugins):
            label = f"{name}, busy" if arguments.busy else name
            for row in run_case(case, plugins[name]):
                print(json.dumps({**row, "label": label}), file=log, flush=True)
    print("\n".join(report([json.loads(line) for line in arguments.log.read_text().splitlines()])))


if __name__ == "__main__":
    main()
