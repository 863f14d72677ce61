"""``gpuperf compare`` on real H100 timings: Liger-Kernel's public CI results (BSD-2-Clause), not shipped here.

Takes a CSV with the columns series, run, p20_ms, p50_ms and p80_ms, and pairs of runs that share a commit, as A:B.
"""

from __future__ import annotations

import argparse
import csv
import json
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

Quantiles = tuple[float, float, float]
NORMAL = [statistics.NormalDist().inv_cdf(step / 100) / statistics.NormalDist().inv_cdf(0.8) for step in range(1, 100)]


def run_file(series: dict[str, Quantiles], scale: float, path: Path) -> Path:
    """The data has no samples, so these are drawn through its quantiles. Equal quantiles stand for one sample."""
    results = []
    for name, (low, middle, high) in series.items():
        spread = [middle * ((high if z > 0 else low) / middle) ** abs(z) for z in NORMAL] if high > low else [middle]
        samples = [milliseconds * scale / 1000 for milliseconds in spread]
        fixed = {"kernel": name, "method": "events", "verdict": "new", "reason": "no-baseline", "ratio": None}
        calls = {"warmup": 0, "timed": len(samples), "other": 0}
        results.append({"id": name, **fixed, "median_s": middle * scale / 1000, "samples_s": samples, "calls": calls})
    path.write_text(
        json.dumps({"format": 1, "run_id": path.stem, "commit": None, "device": {"key": "h100"}, "results": results})
    )
    return path


def slower(old: dict[str, Quantiles], new: dict[str, Quantiles], scale: float) -> set[str]:
    with tempfile.TemporaryDirectory() as scratch:
        files = run_file(old, 1, Path(scratch, "old.json")), run_file(new, scale, Path(scratch, "new.json"))
        done = subprocess.run(
            [sys.executable, "-m", "pytest_gpuperf", "compare", "--json", *files], stdout=subprocess.PIPE
        )
    return {row["id"] for row in json.loads(done.stdout)["results"] if row["verdict"] == "slower"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path)
    parser.add_argument("pairs", nargs="+", metavar="A:B")
    arguments = parser.parse_args()
    runs: defaultdict[str, dict[str, Quantiles]] = defaultdict(dict)
    for row in csv.DictReader(arguments.csv.read_text().splitlines()):
        runs[row["run"]][row["series"]] = (float(row["p20_ms"]), float(row["p50_ms"]), float(row["p80_ms"]))
    print("| Runs | Series | Flat 5% rule fails | `slower` | Steady series | Of those, `slower` with 10% added |")
    print("|---|---|---|---|---|---|")
    for first, second in (order for pair in arguments.pairs for order in (pair.split(":"), pair.split(":")[::-1])):
        old, new = runs[first], runs[second]
        steady = {name for name in old if all(0 < (q[2] - q[0]) / q[1] / 1.683 < 0.005 for q in (old[name], new[name]))}
        flat = sum(new[name][1] > 1.05 * old[name][1] for name in old) / len(old)
        false, caught = len(slower(old, new, 1)) / len(old), len(slower(old, new, 1.1) & steady) / len(steady)
        print(f"| {first} to {second} | {len(old)} | {flat:.1%} | {false:.2%} | {len(steady)} | {caught:.1%} |")


if __name__ == "__main__":
    main()
