"""Have a release write one file of each kind: `python -m tests.compat.pin FOLDER`, in a checkout of that release."""

import functools
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from pytest_gpuperf.tbe import TBEReporter
from tests.compat import sample, surface
from tests.project import CHECKOUT


def run_in(project, *args, code=0):
    env = {**os.environ, "PYTHONPATH": str(CHECKOUT), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run([sys.executable, "-m", *map(str, args)], cwd=project, env=env, capture_output=True)
    assert code is None or done.returncode == code, done.stdout + done.stderr
    return done.stdout


def pin_verdicts(out, project):
    """A run with a result of every kind, on the simulated card, whose numbers are no real GPU's."""
    args = ("pytest", "-p", "tests.sim.plugin", "--gpuperf-confirm=rerun", "--gpuperf-max-iters=12")
    (project / "pytest.ini").write_text("[pytest]\ngpuperf_device_key = box\n")
    (project / "test_k.py").write_text(sample.EVERY_VERDICT.format(later=0))
    run_in(project, *args, "--gpuperf-update")
    shutil.copytree(project / "baselines", out / "simulated")
    (project / "gpuperf-allowances").mkdir()
    (project / "gpuperf-allowances/a.toml").write_text(
        'reason = "A workspace"\nbenchmarks = ["test_larger_allowed"]\nmemory = "110%"\n'
    )
    (project / "test_k.py").write_text(sample.EVERY_VERDICT.format(later=1))
    run_in(project, *args, "--gpuperf", f"--gpuperf-json={out}/simulated.json", code=1)


def pin(out, project):
    run = functools.partial(run_in, project)
    history = f"--history={out}/history"
    sample.commit(project, 1)
    run("pytest", "--gpuperf-update", f"--gpuperf-json={out}/first.json", f"--benchmark-json={project}/stock.json")
    shutil.copytree(project / "baselines", out / "baselines")
    run("pytest", "--gpuperf", "-k", "lookup", "--gpuperf-report-dir=reports", "--gpuperf-report-end=1")
    shutil.copytree(next(project.glob("reports/*")), out / "reports")
    sample.commit(project, 1.2)
    run("pytest", "--gpuperf", f"--gpuperf-json={out}/slower.json", code=1)
    run("pytest_gpuperf", "record", out / "first.json", out / "slower.json", history)
    run("pytest_gpuperf", "accept", out / "slower.json", "-k", "jittery", "--reason=More exact", history)
    run("pytest_gpuperf", "mv", "test_lookup", "test_table", history)
    run("pytest_gpuperf", "allow", out / "slower.json", "-k", "steady", "--reason=Accumulate in fp32")
    shutil.copytree(project / "gpuperf-allowances", out / "gpuperf-allowances")
    run("pytest", "--gpuperf", "-k", "steady", f"--gpuperf-json={out}/allowed.json")
    (project / "test_ranks.py").write_text(sample.RANKS)
    ranks = ("torch.distributed.run", "--standalone", "--nproc-per-node=2", "-m", "pytest", "--noconftest")
    run(
        *ranks,
        "test_ranks.py",
        "--gpuperf-update",
        f"--gpuperf-baselines={out}/ranks",
        f"--gpuperf-json={out}/ranks.json",
    )
    (out / "doctor.json").write_bytes(run("pytest_gpuperf", "doctor", "--json", code=None))
    model = torch.nn.EmbeddingBag.from_pretrained(torch.arange(6.0).view(3, 2), mode="sum")
    torch.save(TBEReporter(project).watch(model), out / "watched-model.pt")
    (out / "names.txt").write_text("\n".join(surface.names()) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(sys.argv[1]).resolve()).mkdir(parents=True)
        pin(folder, Path(scratch))
    with tempfile.TemporaryDirectory() as scratch:
        pin_verdicts(folder, Path(scratch))
