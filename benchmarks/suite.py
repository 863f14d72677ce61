"""The gate on a GPU: the example suite in fresh processes, unchanged and with more work.

``python -m benchmarks.suite unchanged|sensitivity OUT`` prints one JSON object a line, and keeps the run files in OUT.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
SCALED = """
import torch
from amount import PERCENT

def test_matmuls(gpuperf, gpuperf_device):
    x = torch.randn(2048, 2048, device=gpuperf_device, dtype=torch.float16)
    def work():
        for _ in range(100 + PERCENT):
            x @ x
    gpuperf(work)

def test_copies(gpuperf, gpuperf_device):
    x = torch.randn(2**25, device=gpuperf_device)
    def work():
        for _ in range(100 + PERCENT):
            x.neg()
    gpuperf(work)
"""


def gate(project: Path, out: Path, *args: str) -> Counter[str]:
    plugins = ["-p", "pytest_gpuperf.plugin", "--gpuperf", "--gpuperf-device=cuda", f"--gpuperf-json={out}"]
    subprocess.run([sys.executable, "-m", "pytest", "-q", *plugins, *args], cwd=project, stdout=sys.stderr)
    run = json.loads(out.read_text())
    broken = [row for row in run["unmeasured"] if not row["why"].startswith("skipped")]
    return Counter([row["verdict"] for row in run["results"]] + ["broken"] * len(broken))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["unchanged", "sensitivity"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--simulate", action="store_true", help="rehearse on the simulated device, in fewer runs")
    arguments = parser.parse_args()
    out, label = arguments.out.resolve(), {"simulated": True} if arguments.simulate else {}
    args = ["-p", "tests.sim.plugin", "--gpuperf-max-iters=10"] if arguments.simulate else []
    with tempfile.TemporaryDirectory(prefix="gpuperf-suite-") as scratch:
        project = Path(scratch)
        if arguments.what == "unchanged":
            shutil.copytree(CHECKOUT / "tests/kernels", project / "kernels")
            gate(project, out / "unchanged-record.json", "--gpuperf-update", *args)
            runs = range(2 if arguments.simulate else 10)
            verdicts = sum((gate(project, out / f"unchanged-{number}.json", *args) for number in runs), Counter())
            met = not verdicts["slower"] and not verdicts["broken"] and verdicts["unchanged"] > 0
            print(
                json.dumps({**label, "target": f"no false failure in {len(runs)} fresh runs", "met": met, **verdicts})
            )
            return int(not met)
        (project / "test_scaled.py").write_text(SCALED)
        caught = {}
        for percent in (0, 2, 5, 10):
            (project / "amount.py").write_text(f"PERCENT = {percent}" + " " * percent)  # A new size defeats the .pyc.
            update = [] if percent else ["--gpuperf-update"]
            verdicts = gate(project, out / f"more-work-{percent}.json", "--gpuperf-tolerance=2%", *update, *args)
            caught[percent] = verdicts == {"slower": 2}
            print(json.dumps({**label, "more_work_percent": percent, **verdicts}), flush=True)
        print(json.dumps({**label, "target": "5% more work is caught at a 2% tolerance", "met": caught[5]}))
        return int(not caught[5])


if __name__ == "__main__":
    sys.exit(main())
