"""The history at scale: ``record``, ``report`` and the page; pushes at once; and how well steps are marked.

``python -m benchmarks.history [scale] [pushes] [steps] [screenshot]``. All series are synthetic.
"""

from __future__ import annotations

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pytest_gpuperf.cli import main
from pytest_gpuperf.history import changes
from tests.project import git
from tests.unit import records

BENCHMARKS = 200
CHECKOUT = Path(__file__).resolve().parent.parent


def noise(count: int, sigma: float, random: np.random.Generator) -> np.ndarray:
    """Log times: correlated from one commit to the next, with 2% of runs disturbed by 5% to 50%."""
    logs = random.normal(0, sigma * (1 - 0.3**2) ** 0.5, count)
    for at in range(1, count):
        logs[at] += 0.3 * logs[at - 1]
    return logs + (random.random(count) < 0.02) * random.uniform(0.05, 0.4, count)


def command(*args: object, **env: str) -> subprocess.Popen[bytes]:
    words = [sys.executable, "-m", "pytest_gpuperf", *map(str, args)]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, env={**os.environ, **env})


def timed(*args: object, **env: str) -> float:
    began = time.perf_counter()
    if command(*args, **env).wait():
        raise RuntimeError(f"gpuperf {args[0]} failed")
    return time.perf_counter() - began


@contextlib.contextmanager
def browser() -> Iterator[Any]:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1200, "height": 700}
        )


def page_s(path: Path) -> float:
    with browser() as page:
        began = time.perf_counter()
        page.goto(path.resolve().as_uri())
        page.wait_for_selector(".scatterlayer path", state="attached")
        return time.perf_counter() - began


def grow(folder: Path, times: np.ndarray) -> None:
    """Record one run, and copy its files for the other commits with their own times."""
    names = [f"test_kernel_{n // 8}[{n % 8}]" for n in range(BENCHMARKS)]
    timed("record", records.saved(Path(), 0, dict(zip(names, times[:, 0], strict=True))), f"--history={folder}")
    summary, snapshot = (next(folder.glob(f"{kind}/*/*/*")).read_bytes() for kind in ("runs", "snapshots"))
    data = json.loads(summary)
    for number in range(1, times.shape[1]):
        commit = records.run(number, {}).commit
        data |= {"commit": commit, "time": data["time"] + 3600}
        for point, ms in zip(data["points"].values(), times[:, number], strict=True):
            point["median_s"] = float(f"{ms / 1000:.5g}")
        # Git would store equal snapshots once, and real ones differ.
        for kind, suffix, content in (
            ("runs", "json", json.dumps(data).encode()),
            ("snapshots", "json.gz", snapshot[:4] + number.to_bytes(4, "big") + snapshot[8:]),
        ):
            (path := folder / kind / "h100" / commit[:2] / f"{commit}.{suffix}").parent.mkdir(exist_ok=True)
            path.write_bytes(content)


def scale(sizes: tuple[int, ...] = (1000, 10_000)) -> Iterator[str]:
    yield "| Commits | `record`, folder | `record --push`, empty cache | `report` | Page drawn | HTML |"
    yield "|---" * 6 + "|"
    for commits in sizes:
        random, folder = np.random.default_rng(0), Path(f"history{commits}").resolve()
        grow(folder, np.exp([noise(commits, 0.015, random) for _ in range(BENCHMARKS)]))
        report_s = timed("report", f"--history={folder}", "--html=report.html")
        names = dict.fromkeys((f"test_kernel_{n // 8}[{n % 8}]" for n in range(BENCHMARKS)), 1.0)
        record_s = [timed("record", records.saved(Path(), commits + n, names), f"--history={folder}") for n in range(3)]
        for step in (
            "init -q",
            "add -A",
            "-c gc.auto=0 commit -qm history",
            "gc -q",
            f"clone -q --bare . {folder}.git",
        ):
            git(folder, *step.split())
        for key in ("allowFilter", "allowAnySHA1InWant"):
            git(f"{folder}.git", "config", f"uploadpack.{key}", "true")
        push_s = [
            timed(
                "record",
                records.saved(Path(), commits + n, names),
                f"--history={folder}.git",
                "--push",
                XDG_CACHE_HOME=f"{folder}-{n}",
            )
            for n in range(3, 6)
        ]
        figures = (
            *map(statistics.median, (record_s, push_s)),
            report_s,
            statistics.median(page_s(Path("report.html")) for _ in range(3)),
        )
        yield (
            f"| {commits:,} | "
            + " | ".join(f"{each:.2f} s" for each in figures)
            + f" | {os.path.getsize('report.html') / 1e6:.0f} MB |"
        )


def pushes() -> Iterator[str]:
    git(Path(), "init", "-q", "--bare", "-b", "main", "remote.git")
    runs, began = [records.saved(Path(), n, {"k": 1}) for n in range(8)], time.perf_counter()
    jobs = [
        command("record", run, "--history=remote.git", "--push", XDG_CACHE_HOME=str(Path(run.stem).resolve()))
        for run in runs
    ]
    codes = [job.wait() for job in jobs]
    landed = len(git("remote.git", "ls-tree", "-r", "--name-only", "main", "runs").split())
    yield f"{landed} of 8 concurrent pushes landed in {time.perf_counter() - began:.1f} s, exit codes {codes}"


def steps() -> Iterator[str]:
    yield "| Noise | Flat series marked | 10% steps marked at the commit | Within one commit | Other marks |"
    yield "|---" * 5 + "|"
    for sigma in (0.005, 0.01, 0.02, 0.03):
        random, false, exact, near, others = np.random.default_rng(1), 0, 0, 0, 0
        for _ in range(BENCHMARKS):
            logs, at = noise(1000, sigma, random), int(random.integers(20, 980))
            false += bool(changes.steps(logs) or changes.drift(logs, [], 0.05))
            logs[at:] += np.log(1.1)
            misses = [abs(step.at - at) for step in changes.steps(logs)]
            exact, near, others = (
                exact + (0 in misses),
                near + (min(misses, default=9) <= 1),
                others + sum(m > 1 for m in misses),
            )
        yield f"| {sigma:.1%} | {false} of {BENCHMARKS} | {exact} | {near} | {others} |"


def screenshot() -> Iterator[str]:
    random, number = np.random.default_rng(3), np.arange(160)
    shapes = {
        "attention[4096]": 0.41
        * np.where(number < 45, 1, np.where(number < 95, 0.85, np.where(number < 140, 0.94, 1.07))),
        "rms_norm[8192]": 0.052 * (1 + number / 2000),
        "embedding_bag": 0.23 * np.where(number < 70, 1, 0.8),
        "matmul[4096]": 0.19 + 0 * number,
        "softmax": 0.031 + 0 * number,
    }
    times = {f"test_{name}": shape * np.exp(random.normal(0, 0.006, 160)) for name, shape in shapes.items()}
    with contextlib.redirect_stdout(None):
        for at in number.tolist():
            run = str(records.saved(Path(), at + 2100, {name: ms[at] for name, ms in times.items()}, "synthetic-data"))
            if at == 95:
                main(["accept", run, "-k", "attention", "--reason=Accumulate in fp32", "--history=example"])
            main(["record", run, "--history=example"])
        main(["report", "--history=example", "--html=example.html"])
    with browser() as page:
        page.goto(Path("example.html").resolve().as_uri())
        page.locator(".scatterlayer .trace").nth(2).locator(".point").nth(120).hover(force=True)
        page.wait_for_selector(".hovertext")
        page.screenshot(path=CHECKOUT / "docs/report.png")
    yield "wrote docs/report.png"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="gpuperf-history-") as scratch:
        os.chdir(scratch)
        for name in sys.argv[1:] or ("scale", "pushes", "steps"):
            print(
                *{"scale": scale, "pushes": pushes, "steps": steps, "screenshot": screenshot}[name](),
                "",
                sep="\n",
                flush=True,
            )
