"""One edit and one benchmark under ``--gpuperf-against=HEAD``: what it answers, and how soon.

``python -m benchmarks.loop [--runs=N] [--repeats=9] [NAME ...]``. With ``--repeats=10`` the edit is a comment.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from .gate import Project

NAMES = ("matmul", "rms_norm", "softmax", "conv", "python", "swiglu", "attention", "embedding", "sort", "tiny")


def plain_s(project: Project, test: str) -> float:
    began = time.monotonic()
    subprocess.run([sys.executable, "-B", "-m", "pytest", test], cwd=project.folder, check=True, capture_output=True)
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=NAMES)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()
    verdicts, times, covered = Counter[str](), [], 0
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder, "project"), "benchmarks/loop_project", git=True)
        source = project.folder / "kernels.py"
        source.write_text(source.read_text().replace("REPEATS = 10", f"REPEATS = {args.repeats}  # Edited."))
        for name in args.names * args.runs:
            test = f"test_kernels.py::test_kernel[{name}]"
            run, seconds = project.pytest(test, "--gpuperf-against=HEAD", "--gpuperf-json")
            (row,) = run["results"]
            times.append((seconds, plain_s(project, test)))
            verdicts[row["verdict"]] += 1
            covered += row["interval"][0] <= args.repeats / 10 <= row["interval"][1]
            print(name, "{:.1f} s, {:.1f} s plainly:".format(*times[-1]), row["verdict"], row["ratio"], row["interval"])
    in_time = sum(seconds <= 2 * plain + 2 for seconds, plain in times)
    answer_s, usual_s = map(statistics.median, zip(*times, strict=True))
    print(f"{len(times)} runs: {dict(verdicts)}; the interval holds {args.repeats / 10} in {covered}")
    print(f"Median {answer_s:.1f} s, or {usual_s:.1f} s plainly; {in_time} took at most twice the plain time and 2 s")


if __name__ == "__main__":
    main()
