"""How often the gate cries wolf, and how much it catches, beside pytest-benchmark's rules and PyTorch's.

``python -m benchmarks.gate LOG [CASE ...] [--busy]`` appends each run's verdicts to LOG, and prints the totals in it.
Every case records a baseline of its own, and uses default settings.
"""

from __future__ import annotations

import argparse
import contextlib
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

CHECKOUT = Path(__file__).resolve().parent.parent
NEIGHBOUR = "import numpy, os\nx, parent = numpy.ones(1 << 23), os.getppid()\nwhile os.getppid() == parent: x += 1"
Row = dict[str, Any]
Stats = dict[str, float]
PEER_RULES: dict[str, Callable[[Stats, Stats], bool]] = {
    "pytest-benchmark median:5%": lambda old, new: new["median"] > 1.05 * old["median"],
    "pytest-benchmark min:5%": lambda old, new: new["min"] > 1.05 * old["min"],
    "PyTorch z >= 2": lambda old, new: new["mean"] - old["mean"] >= 2 * old["stddev"],
}


class Project:
    def __init__(self, folder: Path, source: str, *, git: bool, **env: str) -> None:
        self.folder, self.env = folder, env
        shutil.copytree(CHECKOUT / source, folder, ignore=shutil.ignore_patterns("__pycache__"))
        (folder / "pytest.ini").write_text("[pytest]\n")
        (folder / ".gitignore").write_text("build/\n*.so\n")
        identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        for args in (["init"], ["add", "-A"], [*identity, "commit", "-m", "Add kernels"]) if git else ():
            subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True)

    def pytest(self, *args: str, **env: str) -> tuple[Any, float]:
        (out := self.folder.with_suffix(".json")).unlink(missing_ok=True)
        command = [sys.executable, "-B", "-m", "pytest", "-p", "pytest_gpuperf.plugin", *args[:-1], f"{args[-1]}={out}"]
        began, env = time.monotonic(), {**os.environ, "PYTHONPATH": str(CHECKOUT), **self.env, **env}
        subprocess.run(command, cwd=self.folder, env=env, capture_output=True)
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

    def stock(self, repeats: int) -> Row:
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


def upgraded(project: Project, runs: int) -> Iterator[Row]:
    venv.create(old := project.folder.with_name("old"), symlinks=True)
    (before,), after = old.glob("lib/*/site-packages"), project.folder.with_name("site-packages")
    (before / "shared.pth").write_text(sysconfig.get_path("purelib"))
    install(before, 1, 10)
    install(after, 2, 13)
    project.env |= {"DEPENDENCY": "1", "PYTHONPATH": f"{CHECKOUT}{os.pathsep}{before}"}
    project.record(edit=False).env["PYTHONPATH"] = f"{CHECKOUT}{os.pathsep}{after}"
    for _ in range(runs):
        yield project.gate("dependency 30% slower")
        yield project.gate("dependency 30% slower, race_python", GPUPERF_RACE_PYTHON=str(old / "bin/python"))
    (after / "dependency.py").write_text("REPEATS = 10\n")
    yield project.gate("dependency upgraded harmlessly")


def built(folder: Path, runs: int) -> Iterator[Row]:
    """The first race has begun when a second process reaches the test."""
    starts, builds = folder / "starts", folder / "builds"
    project = Project(folder / "dot", "benchmarks/extension_project", git=True, STARTS=str(starts))
    build = shlex.join([sys.executable, "setup.py", "-q", "build_ext", "--inplace"])
    subprocess.run(build, shell=True, cwd=project.folder, check=True)
    project.env |= {"GPUPERF_BUILD_COMMAND": f"{build} && echo >> {builds}", "XDG_CACHE_HOME": str(folder / "cache")}
    project.record()
    for number in range(runs + 1):
        starts.write_text("")
        builds.write_text("")
        row = project.gate(f"extension, {'later' if number else 'first'} run")
        (began, parent), *others = map(str.split, starts.read_text().splitlines())
        waited = next((float(moment) - float(began) for moment, pid in others if pid != parent), math.nan)
        yield row | {"remark": f"{len(builds.read_text())} built, race after {waited:.1f} s"}


def run_case(case: str, folder: Path, runs: int) -> Iterator[Row]:
    def project(*, git: bool, **env: str) -> Project:
        return Project(folder / f"{git}", "benchmarks/gate_project", git=git, **env)

    if case == "example":
        suite = Project(folder / "suite", "tests/kernels", git=True).record()
        yield from (suite.gate("example suite, unchanged") for _ in range(5 * runs))
    elif case == "untouched":
        for _ in range(runs):
            shutil.rmtree(folder / "True", ignore_errors=True)
            repo = project(git=True).record(edit=False)
            for row in (repo.gate("git, nothing changed") for _ in range(3)):
                yield row | {"remark": f"{row['seconds'] / repo.recording_s:.2f}x a recording"}
    elif case == "dependency":
        yield from upgraded(project(git=True), runs)
    elif case == "extension":
        yield from built(folder, runs)
    elif case == "peers":
        stock = project(git=False)
        yield from (stock.stock(repeats) for repeats in [10, 11, 10][: runs + 1])
    elif case == "steady":
        for git, label in ((True, "cause outside git"), (False, "no git")):
            steady = project(git=git, STEADY="1").record(edit=False)
            yield steady.gate(f"steady, unchanged, {'git' if git else 'no git'}")
            yield steady.gate(f"steady, 20% slower, {label}", REPEATS="12")
    elif case == "no-git":
        plain = project(git=False).record()
        yield from (plain.gate("no git, unchanged") for _ in range(runs))
        yield from (plain.gate(f"no git, {times}x", 10 * times) for times in (2, 3))
    elif case == "outside":
        repo = project(git=True).record(edit=False)
        yield from (repo.gate(f"outside git, {times}x", REPEATS=f"{times}0") for times in (2, 3))
    else:
        repo = project(git=True, THREADS="2" if case == "threads" else "1").record()
        label = {
            "comment": "git, a comment edited",
            "more-work": "git, 10% more work",
            "threads": "git, a comment edited, 2 threads",
        }
        yield from (repo.gate(label[case], 11 if case == "more-work" else 10) for _ in range(runs))


def report(rows: list[Row]) -> Iterator[str]:
    groups = defaultdict(list)
    for row in rows:
        groups[row["case"], row["load"]].append(row)
    yield "| Case | Load | Benchmarks | Failed | Inconclusive | Raced | Runs red | Seconds a run | Each run |"
    yield "|---" * 9 + "|"
    for (case, load), runs in sorted(groups.items()):
        seconds = f"{statistics.median(run['seconds'] for run in runs):.0f}"
        if case != "peers":
            counts = Counter(result["verdict"] for run in runs for result in run["results"])
            red = sum(any(result["verdict"] == "slower" for result in run["results"]) for run in runs)
            raced = sum("raced against" in result["detail"] for run in runs for result in run["results"])
            verdicts = f"{counts.total()} | {counts['slower']} | {counts['inconclusive']} | {raced}"
            remarks = "; ".join(run["remark"] for run in runs if "remark" in run)
            yield f"| {case} | {load} | {verdicts} | {red} of {len(runs)} | {seconds} | {remarks} |"
            continue
        for (rule, fails), (label, repeats) in itertools.product(
            PEER_RULES.items(), (("unchanged", 10), ("10% more work", 11))
        ):
            pairs = [
                (old, new)
                for old, new in itertools.permutations(runs, 2)
                if (old["repeats"], new["repeats"]) == (10, repeats)
            ]
            failed = [list(map(fails, old["stats"], new["stats"])) for old, new in pairs]
            verdicts = f"{sum(map(len, failed))} | {sum(map(sum, failed))} | |"
            yield f"| {rule}, {label} | {load} | {verdicts} | {sum(map(any, failed))} of {len(failed)} | {seconds} | |"


@contextlib.contextmanager
def neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) as process:
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    cases = ("untouched", "comment", "more-work", "dependency", "extension")
    cases += ("example", "no-git", "outside", "steady", "threads", "peers")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"by default all: {' '.join(cases)}; `none` only reports"
    )
    parser.add_argument("--busy", action="store_true", help="run beside a process that keeps a core and memory busy")
    parser.add_argument("--runs", type=int, default=2)
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - {*cases, "none"}:
        parser.error(f"no case {unknown.pop()!r}")
    with neighbour() if arguments.busy else contextlib.nullcontext(), arguments.log.open("a") as log:
        for case in filter(cases.__contains__, arguments.cases or cases):
            with tempfile.TemporaryDirectory(prefix="gpuperf-gate-") as scratch:
                for row in run_case(case, Path(scratch), arguments.runs):
                    print(json.dumps({**row, "load": "busy" if arguments.busy else "idle"}), file=log, flush=True)
    print("\n".join(report([json.loads(line) for line in arguments.log.read_text().splitlines()])))


if __name__ == "__main__":
    main()
