"""The whole gate on a GPU, in a git project whose kernels are really changed: ``python -m benchmarks.gpu_gate OUT``.

Prints one JSON object a line, and keeps the run files in OUT. A line with ``target`` says whether that target was met.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from .gpu_project.kernels import CHANGED, SLOWER_LAUNCH

CHECKOUT = Path(__file__).resolve().parent.parent
COUNTING = "import os\nopen(os.environ['PROCESS_LOG'], 'a').write('.')\n"
Row = dict[str, Any]


class Run(NamedTuple):
    results: dict[str, Row]
    helpers: int
    seconds: float

    def having(self, key: str, *values: str) -> list[str]:
        return [name for name, row in self.results.items() if row[key] in values]

    def figures(self) -> Row:
        reasons = Counter(row["reason"] for row in self.results.values())
        return {"seconds": round(self.seconds), "helpers": self.helpers, **reasons}


class Project:
    def __init__(self, scratch: Path, out: Path, simulate: bool) -> None:
        self.folder, self._out, self._log = scratch / "project", out, scratch / "processes"
        shutil.copytree(CHECKOUT / "benchmarks/gpu_project", self.folder, ignore=shutil.ignore_patterns("__pycache__"))
        (self.folder / "pytest.ini").write_text("[pytest]\n")
        (self.folder / "conftest.py").write_text(COUNTING + "pytest_plugins = ['tests.sim.plugin']\n" * simulate)
        (scratch / "card").mkdir()
        path = os.pathsep.join(filter(None, (str(CHECKOUT), os.environ.get("PYTHONPATH"))))
        self._env = os.environ | {
            "PYTHONPATH": path,
            "PROCESS_LOG": str(self._log),
            "GPUPERF_RACE_WRITABLE": os.environ.get("GPUPERF_RACE_WRITABLE") or f"{self._log},{scratch / 'card'}",
            "SIM_MACHINE": str(scratch / "card"),
        }
        identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        for args in (["init"], ["add", "-A"], [*identity, "commit", "-m", "Add kernels"]):
            subprocess.run(["git", *args], cwd=self.folder, check=True, capture_output=True)

    def edit(self, old: str, new: str) -> None:
        path = self.folder / "kernels.py"
        path.write_text(path.read_text().replace(old, new))

    def run(self, name: str, *args: str) -> Run:
        self._log.write_text("")
        out, began = self._out / f"gate-{name}.json", time.monotonic()
        flags = ["-p", "pytest_gpuperf.plugin", "--gpuperf", "--gpuperf-device=cuda", f"--gpuperf-json={out}"]
        command = [sys.executable, "-m", "pytest", "-q", "--tb=no", *flags, *args]
        subprocess.run(command, cwd=self.folder, env=self._env, stdout=sys.stderr)
        document = json.loads(out.read_text())
        if document["unmeasured"]:
            raise SystemExit(f"not measured: {document['unmeasured']}")
        results = {row["id"].partition("[")[2].rstrip("]"): row for row in document["results"]}
        return Run(results, len(self._log.read_text()) - 1, time.monotonic() - began)


def target(name: str, met: bool, **figures: object) -> Row:
    return {"target": name, "met": met, **figures}


def stages(project: Project) -> Iterator[Row]:
    run = project.run("record", "--gpuperf-update")
    traced = [name for name, row in run.results.items() if row["launches"]]
    met = len(traced) == len(run.results) and run.helpers == 1
    yield target("one helper traces every anchor", met, traced=len(traced), **run.figures())

    project.edit("CHANGE = False", "CHANGE = False  # A comment.")
    run = project.run("comment")
    steady = len(run.having("reason", "stored"))
    met = not run.having("verdict", "slower") and steady >= 0.9 * len(run.results)
    yield target("unchanged: none fail, and stored numbers settle 90%", met, **run.figures())
    yield target("no helper without a suspect", steady < len(run.results) or not run.helpers)

    project.edit("CHANGE = False", "CHANGE = True")
    run = project.run("changed")
    slower = set(run.having("verdict", "slower"))
    changed = {name for name in run.results if name.partition("-")[0] in CHANGED}
    long = {name for name in changed if run.results[name]["baseline_s"] > 20e-6}
    met = bool(long) and long <= slower <= changed
    yield target("every changed kernel over 20 us fails, and no other", met, caught=len(slower), **run.figures())
    causes = {name: run.results[name]["cause"] for name in sorted(long)}
    met = all(CHANGED[name.partition("-")[0]] in cause for name, cause in causes.items())
    yield target("each says what changed", met, **causes)
    noted = {name for name, row in run.results.items() if "launch-grew" in (note["code"] for note in row["notes"])}
    delayed = {name for name in run.results if name.startswith(SLOWER_LAUNCH)}
    yield target("launch-grew marks the added Python", noted == delayed, noted=sorted(noted))

    few = (f"test_kernels.py::test_kernel[{name}]" for name in (f"{SLOWER_LAUNCH}-16", "add-16", "sum-16", "norm-16"))
    run = project.run("raced", *few, "--gpuperf-confirm=race", "--gpuperf-launch-tolerance=100%")
    met = run.having("verdict", "slower") == run.having("reason", "launch") == [f"{SLOWER_LAUNCH}-16"]
    ratios = [row["ratio"] for row in run.results.values()]
    yield target("a race fails the slower launch, and no tiny kernel", met, ratios=ratios, **run.figures())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--simulate", action="store_true", help="rehearse on the simulated device")
    arguments, missed = parser.parse_args(), False
    arguments.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="gpuperf-gate-") as scratch:
        for row in stages(Project(Path(scratch), arguments.out.resolve(), arguments.simulate)):
            print(json.dumps({"simulated": True, **row} if arguments.simulate else row), flush=True)
            missed |= not row["met"]
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
