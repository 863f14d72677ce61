"""A suite whose session fixture holds a GPT-2 of 1.4 GB: its verdicts, its loads, and the memory of all its processes.

``python -m benchmarks.large_model [--at=COMMIT] [-k EXPRESSION]`` needs transformers. To cap the memory, run it in a
container, or under ``systemd-run --user --scope -p MemoryMax=2700M``. The slowdown is a sleep, which no count shows.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from .release import CHECKOUT, exported

EDITS = {"A comment": ("import time", "import time  # A comment."), "50% slower": ("0.0 *", "0.5 *")}
LIMIT_S = 300


def _own_bytes(process: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        found = [each.memory_info() for each in (process, *process.children(recursive=True))]
        return sum(each.rss - each.shared for each in found)
    return 0


def run(name: str, folder: Path, env: dict[str, str], *args: str) -> None:
    loads, out = Path(env["LOADS"]), folder.parent / "run.json"
    loads.write_text("")
    out.unlink(missing_ok=True)
    began, peak = time.monotonic(), 0
    command = [sys.executable, "-m", "pytest", "--gpuperf", f"--gpuperf-json={out}", *args]
    process = psutil.Popen(command, cwd=folder, env=env, stdout=sys.stderr)
    while process.poll() is None:
        peak = max(peak, _own_bytes(process))
        if time.monotonic() - began > LIMIT_S:
            process.kill()
        time.sleep(0.2)
    verdicts = Counter(each["verdict"] for each in json.loads(out.read_text())["results"]) if out.exists() else {}
    seconds = time.monotonic() - began
    cells = (
        name,
        process.returncode,
        dict(verdicts),
        len(loads.read_text()),
        f"{peak / 1e9:.1f} GB",
        f"{seconds:.0f} s",
    )
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--at", help="run this commit of the plugin")
    parser.add_argument("-k", default="")
    arguments = parser.parse_args()
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpuperf-large-")))
        plugin = stack.enter_context(exported(arguments.at)) if arguments.at else CHECKOUT
        folder = shutil.copytree(CHECKOUT / "benchmarks/large_project", scratch / "project")
        (folder / "pytest.ini").write_text("[pytest]\n")
        env = os.environ | dict.fromkeys(("LOADS", "GPUPERF_RACE_WRITABLE"), str(scratch / "loads"))
        env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(plugin), env.get("PYTHONPATH"))))
        env["OMP_NUM_THREADS"] = "1"
        identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
        for args in (["init"], ["add", "*.py", "*.ini"], [*identity, "commit", "-m", "Add the model"]):
            subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True)
        print("| Run | Exit code | Verdicts | Loads | Peak | Time |")
        run("Recording", folder, env, "--gpuperf-update", "-k", arguments.k)
        source = (folder / "model.py").read_text()
        for name, (old, new) in EDITS.items():
            (folder / "model.py").write_text(source.replace(old, new))
            run(name, folder, env, "-k", arguments.k)


if __name__ == "__main__":
    main()
