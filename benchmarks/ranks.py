"""Ranks under torchrun: many sizes without a hang, a slow rank, and what staying in step costs.

``python -m benchmarks.ranks [sizes] [slow] [cost] --ranks=4`` prints one JSON object a line. It uses NCCL if there
is a card, and gloo otherwise; ``cost`` is for gloo only.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .gate import Project
from .release import CHECKOUT

LIMIT_S = 600
Row = dict[str, Any]


def job(project: Project, ranks: int, *args: str) -> list[Row]:
    out = project.folder.with_suffix(".json")
    out.unlink(missing_ok=True)
    command = [sys.executable, "-B", "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    command += ["--master-addr=127.0.0.1", "-m", "pytest", "-p", "pytest_gpuperf.plugin", "--gpuperf", *args]
    env = {"GLOO_SOCKET_IFNAME": "lo", **os.environ, "PYTHONPATH": str(project.plugin), "GPUPERF_FAIL_ON": "none"}
    env["PYTHONDONTWRITEBYTECODE"] = "1"
    done = subprocess.run(
        [*command, f"--gpuperf-json={out}"],
        cwd=project.folder,
        env=env,
        capture_output=True,
        text=True,
        timeout=LIMIT_S,
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return list(json.loads(out.read_text())["results"])


def sizes(project: Project, ranks: int, runs: int) -> Iterator[Row]:
    found = [job(project, ranks, "-k", "test_sizes", "--gpuperf-update")]
    found += [job(project, ranks, "-k", "test_sizes") for _ in range(runs - 1)]
    verdicts = Counter(row["verdict"] for rows in found[1:] for row in rows)
    yield {"target": f"100 sizes in {runs} runs, no hang or crash", "met": {*map(len, found)} == {100}, **verdicts}


def slow(project: Project, ranks: int, runs: int) -> Iterator[Row]:
    job(project, ranks, "-k", "test_step", "--gpuperf-update")
    for slower in (1.0, 1.2):
        (project.folder / "amount.py").write_text(f"SLOWER = {slower}  # Edited.\n")
        found = [row for _ in range(max(1, runs // 2)) for row in job(project, ranks, "-k", "test_step")]
        for kind in ("waits", "spins", "computes"):
            rows = [row for row in found if row["params"]["kind"] == kind]
            verdicts = Counter(row["verdict"] for row in rows)
            counts = {"kind": kind, "of": len(rows), **verdicts}
            if slower > 1:
                yield {"target": "95% of slower fail", "met": verdicts["slower"] >= 0.95 * len(rows), **counts}
            else:
                yield {"target": "1% of unchanged fail", "met": verdicts["slower"] <= 0.01 * len(rows), **counts}


def cost(project: Project, ranks: int, runs: int) -> Iterator[Row]:
    figures = job(project, ranks, "-k", "test_cost")[-1]["metrics"]
    yield {"target": "a 1 ms collective moves under 3%", "met": abs(figures["moved"]) < 0.03, **figures}


def main() -> int:
    cases = {case.__name__: case for case in (sizes, slow, cost)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"by default all: {' '.join(cases)}")
    parser.add_argument("--ranks", default="4", help="a number, or gpu for one on each card")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--plugin", type=Path, default=CHECKOUT, help="a tree of another commit, to measure that")
    arguments = parser.parse_args()
    met = True
    if arguments.ranks == "gpu":
        import torch

        arguments.ranks = torch.cuda.device_count()
    for name in arguments.cases or cases:
        with tempfile.TemporaryDirectory(prefix="gpuperf-ranks-") as scratch:
            project = Project(Path(scratch, "project"), "benchmarks/ranks_project", git=True, plugin=arguments.plugin)
            for row in cases[name](project, int(arguments.ranks), arguments.runs):
                print(json.dumps({"ranks": int(arguments.ranks), **row}), flush=True)
                met &= row["met"]
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
