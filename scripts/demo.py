"""Run the example suite, then show the gate at work in a scratch copy: record, pass, slow a kernel, fail."""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
FAST = "gpuperf.measure(torch.softmax, x, -1, nbytes"
SLOW = "gpuperf.measure(lambda x: [torch.softmax(x, -1) for _ in range(4)][-1], x, nbytes"


def pytest(title: str, folder: Path, *args: str) -> int:
    print(f"\n### {title}\n$ pytest {' '.join(args)}", flush=True)
    return subprocess.run([sys.executable, "-m", "pytest", "-q", *args], cwd=folder).returncode


def commit(folder: Path, message: str) -> None:
    if shutil.which("git"):
        identity = ["-c", "user.name=demo", "-c", "user.email=demo@example.com", "-c", "commit.gpgsign=false"]
        for args in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-q", "--no-verify", "-m", message]):
            subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True)


def main() -> int:
    pytest("The example suite, against this repository's baselines", CHECKOUT, "--gpuperf", "tests/kernels")
    with tempfile.TemporaryDirectory(prefix="gpuperf-demo-") as scratch:
        project, pick = Path(scratch), "--gpuperf-kernel=softmax,matmul"
        shutil.copytree(CHECKOUT / "tests/kernels", project / "kernels", ignore=shutil.ignore_patterns("__pycache__"))
        (project / ".gitignore").write_text("__pycache__/\n")
        commit(project, "Add benchmarks")
        codes = [pytest("In a scratch copy: record baselines for this machine", project, "--gpuperf-update", pick)]
        commit(project, "Record baselines")
        codes.append(pytest("Unchanged code passes", project, "--gpuperf", pick))
        source = project / "kernels/test_memory_bound.py"
        source.write_text(source.read_text().replace(FAST, SLOW))
        codes.append(pytest("Softmax now does its work four times, and fails", project, "--gpuperf", pick))
    if codes != [0, 0, 1]:
        print(f"\nThe demo expected exit codes 0, 0 and 1, and got {codes}.")
        return 1
    print("\nThe gate passed the unchanged code and failed the slower kernel, as it should.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
