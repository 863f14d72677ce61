"""Every check that needs a real GPU, in steps that each end within four minutes. Leaves one archive of results.

The first, a whole gate, covers the most and ends within three.

It uses the Python environment that it is started in, and no network. It changes none of the card's settings.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_gpuperf.lab import sandbox

CHECKOUT = Path(__file__).resolve().parent.parent
FIRST_LIMIT_S, STEP_LIMIT_S = 175, 230
READY = """
import filelock, fsspec, jsonschema, platformdirs, psutil, pytest_benchmark, torch
assert torch.cuda.is_available(), "torch sees no GPU"
"""
DOCTOR = "from tests import sim; from pytest_gpuperf.cli import main\nwith sim.installed(): exit(main(['doctor']))"


def steps(out: Path, simulate: bool) -> dict[str, list[str]]:
    """Each step's arguments to Python, the most valuable first. Each is a process of its own."""
    rehearsal = ["--simulate"] if simulate else []

    def tests(name: str) -> list[str]:
        return [
            "-m",
            "pytest",
            "-q",
            "-ra",
            f"tests/gpu/test_{name}.py",
            "-k",
            "simulated" if simulate else "not simulated",
        ]

    def timers(name: str) -> list[str]:
        return ["-m", "benchmarks.timers", name, *rehearsal]

    record = ["-m", "pytest", "-q", "tests/kernels", "--gpuperf-update", "--gpuperf-strict", "--gpuperf-device=cuda"]
    if simulate:  # Simulated numbers never reach the repository's baselines.
        record += ["-p", "tests.sim.plugin", "--gpuperf-max-iters=10", f"--gpuperf-baselines={out / 'simulated'}"]
    return {
        "gate": ["-m", "benchmarks.gpu_gate", str(out), *rehearsal],
        "contract": tests("contract"),
        **({} if simulate else {"clockless": tests("without_a_clock"), "target": ["-m", "benchmarks.gpu_target"]}),
        "methods": tests("methods"),
        "neighbours": tests("neighbours"),
        "survival": tests("survival"),
        "compare": tests("compare"),
        "sweep": ["-m", "benchmarks.sweep", *rehearsal],
        "ranks": ["-m", "benchmarks.ranks", "sizes", "--runs=2", f"--ranks={2 if simulate else 'gpu'}"],
        "accuracy": timers("accuracy"),
        "host": timers("host"),
        "baselines": record,
        "unchanged": ["-m", "benchmarks.suite", "unchanged", str(out), *rehearsal],
        "sensitivity": ["-m", "benchmarks.suite", "sensitivity", str(out), *rehearsal],
        "doctor": ["-c", DOCTOR] if simulate else ["-m", "pytest_gpuperf", "doctor", "--device=cuda"],
        **{name: timers(name) for name in ("facts", "cache", "throttle", "profiles")},
    }


def run_step(args: list[str], log: Path, simulate: bool, limit_s: float) -> str:
    env = {**os.environ, "PYTHONUNBUFFERED": "1", "REAL_GPU": "" if simulate else "1"}
    if not sandbox.is_offered():  # As under gVisor. The projects are our own, in scratch folders.
        env["GPUPERF_RACE_WRITABLE"] = sandbox.EVERYWHERE
    env["PYTHONPATH"] = os.pathsep.join(filter(None, (str(CHECKOUT), env.get("PYTHONPATH"))))
    with log.open("w") as file:
        process = subprocess.Popen(
            [sys.executable, *args], cwd=CHECKOUT, env=env, stdout=file, stderr=file, start_new_session=True
        )
        try:
            return "failed" if process.wait(limit_s) else "ok"
        except subprocess.TimeoutExpired:
            return "timed out"
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def main() -> int:
    names = list(steps(Path(), False))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", metavar="STEP", help=f"by default all: {' '.join(names)}")
    parser.add_argument("--results", type=Path, default=CHECKOUT / "build", help="the folder for the archive")
    parser.add_argument("--simulate", action="store_true", help="rehearse on the simulated device")
    arguments = parser.parse_args()
    if unknown := set(arguments.steps) - set(names):
        parser.error(f"no step {unknown.pop()!r}; choose from {' '.join(names)}")
    if (
        not arguments.simulate
        and (probe := subprocess.run([sys.executable, "-c", READY], capture_output=True, text=True)).returncode
    ):
        parser.error(
            f"{sys.executable}: {probe.stderr.splitlines()[-1]}. Set PYTHON=, or rehearse with STEPS=--simulate"
        )
    archive = arguments.results.resolve() / ("gpu-check-simulated" if arguments.simulate else "gpu-check")
    outcomes: dict[str, str] = {}
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        out = Path(scratch)
        for name in arguments.steps or names:
            began, log = time.monotonic(), out / f"{name}.log"
            limit_s = FIRST_LIMIT_S if name == names[0] else STEP_LIMIT_S
            outcomes[name] = run_step(steps(out, arguments.simulate)[name], log, arguments.simulate, limit_s)
            print(f"{name}: {outcomes[name]} in {time.monotonic() - began:.0f} s", flush=True)
            lines = log.read_text(errors="replace").splitlines()
            for line in [line for line in lines if '"target"' in line] or lines[
                -1 if outcomes[name] == "ok" else -25 :
            ]:
                print(f"    {line[:300]}", flush=True)
            for path in () if arguments.simulate else (CHECKOUT / "baselines").glob("*.json"):
                shutil.copy(path, out)
            (out / "summary.json").write_text(
                json.dumps({"simulated": arguments.simulate, "steps": outcomes}, indent=2)
            )
            made = shutil.make_archive(
                str(archive), "gztar", out
            )  # After every step, in case the machine is taken away.
    print(f"{list(outcomes.values()).count('ok')} of {len(outcomes)} steps ok; results in {made}")
    return int(set(outcomes.values()) != {"ok"})


if __name__ == "__main__":
    sys.exit(main())
