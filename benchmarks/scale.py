"""Whether ten times the benchmarks cost ten times as much: ``python -m benchmarks.scale [commits]``, on Linux.

The example suite is run once on the CPU. Its results, with their samples, sources and work, are copied under new ids.
"""

import json
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import usage
from benchmarks.history import CHECKOUT, noise, page_s
from pytest_gpuperf.records import Launch, Result, Run
from pytest_gpuperf.store import runs
from tests.project import git

SIZES = (500, 5000)
LAUNCHES = tuple(Launch(f"vectorized_elementwise_kernel_{n}", 1, 1e-5, "1024", "128", 32, 0, 75) for n in range(4))
"""The CPU's run has none."""
LOAD = (
    "import pathlib, pytest_gpuperf.store.baselines as b; [b.Baselines(p) for p in pathlib.Path('b').rglob('*.json')]"
)
SAMPLES = 1000
"""What pytest-benchmark takes of a call of 1 ms."""


def succeeded(used: usage.Usage) -> usage.Usage:
    if used.code > 1 or "Traceback" in used.said:
        raise RuntimeError(used.said)
    return used


def example(folder: Path) -> Run:
    options = (f"--gpuperf-json={folder}/example.json", f"--gpuperf-baselines={folder}/none", "--gpuperf-device=cpu")
    succeeded(usage.python("-m", "pytest", "tests/kernels", "--gpuperf", *options, cwd=CHECKOUT))
    return runs.load(folder / "example.json")


def copies(run: Run, count: int) -> Iterator[Result]:
    for n in range(count):
        key = f"tests/test_{n // 100}.py::test_kernel_{n // 10}[{n % 10}]"
        yield replace(run.results[n % len(run.results)], id=key, launches=LAUNCHES, contest=None, notes=())


def committed(run: Run, name: str) -> Path:
    git(Path(), "commit", "-qm", name, "--allow-empty")
    runs.save(replace(run, run_id=name, commit=git(Path(), "rev-parse", "HEAD").strip(), dirty=False), Path(name))
    return Path(name)


def add_past(commits: int) -> None:
    """Copies of the one summary, for earlier days, each with its own noise."""
    first = next(Path("h").glob("runs/*/*/*"))
    data = json.loads(first.read_bytes())
    random = np.random.default_rng(0)
    times = [point["median_s"] * np.exp(noise(commits, 0.015, random)) for point in data["points"].values()]
    for day in range(1, commits):
        data |= {"commit": f"{day:040x}", "time": data["time"] - 86400, "depth": None}
        for point, series in zip(data["points"].values(), times, strict=True):
            point["median_s"] = float(f"{series[day]:.5g}")
        first.with_name(f"{day}.json").write_text(json.dumps(data))


def of_pytest_benchmark(count: int) -> Path:
    """A real row of its JSON, copied, and written as it writes."""
    Path("test_one.py").write_text("def test_one(benchmark):\n    benchmark.pedantic(int, rounds=5)\n")
    succeeded(usage.python("-m", "pytest", "test_one.py", "--benchmark-json=saved.json"))
    data = json.loads(Path("saved.json").read_bytes())
    (row,) = data["benchmarks"]
    row["stats"]["data"] = np.random.default_rng(0).normal(1e-3, 1e-5, SAMPLES).tolist()
    data["benchmarks"] = [row | {"fullname": f"test_one.py::test_one[{n}]"} for n in range(count)]
    with Path("saved.json").open("w") as file:
        json.dump(data, file, indent=4)
    return Path("saved.json")


def described(path: Path) -> str:
    raw = path.read_bytes()
    commas, colons, brackets = (sum(map(raw.count, marks)) / 1e6 for marks in (b",", b":", b"[{"))
    return f"{len(raw) / 2**20:.1f} MiB; {commas:.2f}, {colons:.2f} and {brackets:.2f} million"


def figures(run: Run, count: int, commits: int) -> Iterator[tuple[str, object]]:
    def gpuperf(*args: object) -> usage.Usage:
        return succeeded(usage.gpuperf(*args))

    git(Path(), "init", "-q", "-b", "main")
    run = replace(run, results=tuple(copies(run, count)))
    first = committed(run, "first")
    gpuperf("record", first, "--history=h")
    gpuperf("record", first, "--baselines=b")
    yield "Run file", described(first)
    yield "Baselines", described(next(Path("b").glob("*.json")))
    yield "Counts", described(next(Path("b").glob("counts/*.json")))
    yield "Run summary", described(next(Path("h").glob("runs/*/*/*")))
    yield "pytest-benchmark's JSON", described(saved := of_pytest_benchmark(count))
    add_past(commits)
    second = committed(run, "second")
    yield "Loading baselines and counts", succeeded(usage.python("-c", LOAD))
    yield "`validate` of a run", gpuperf("validate", first)
    yield "`validate` of pytest-benchmark's JSON", gpuperf("validate", saved)
    yield "`compare`", gpuperf("compare", first, second)
    yield "`show`", gpuperf("show", first)
    yield "`merge`", gpuperf("merge", first, "-o", "merged")
    yield "`record`", gpuperf("record", second, "--history=h")
    yield "`accept`", gpuperf("accept", second, "--baselines=b", "--reason=Measured")
    yield "`report`", gpuperf("report", "--history=h", "--html=report.html")
    drawn_s = statistics.median(page_s(Path("report.html")) for _ in range(3))
    yield "Its page, until the chart is drawn", f"{drawn_s:.1f} s"


def main(commits: int) -> None:
    rows: dict[str, list[str]] = {}
    with tempfile.TemporaryDirectory(prefix="gpuperf-scale-") as scratch:
        run = example(Path(scratch))
        for count in SIZES:
            os.mkdir(folder := f"{scratch}/{count}")
            os.chdir(folder)
            for name, figure in figures(run, count, commits):
                rows.setdefault(name, []).append(str(figure))
                print(count, name, figure, file=sys.stderr, flush=True)
    print("| | " + " | ".join(f"{count:,} benchmarks" for count in SIZES) + " |", "|---|---|---|", sep="\n")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 365)
