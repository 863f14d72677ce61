"""Show the gate at work: on counts, and then on times in a full clone, a shallow one and a plain folder.

With the argument ``target``, on an H200 that is not there.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
PICK = "--gpuperf-kernel=softmax,matmul"
SOURCE = "kernels/test_memory_bound.py"
FAST = "gpuperf.measure(torch.softmax, x, -1, nbytes"
SLOW = "gpuperf.measure(lambda x: [torch.softmax(x, -1) for _ in range(2)][-1], x, nbytes"


def pytest(title: str, folder: Path, flags: str, expected: int) -> None:
    print(f"\n### {title}\n$ pytest {flags}", flush=True)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-rN", *flags.split()]
    code = subprocess.run(command, cwd=folder).returncode
    if code != expected:
        sys.exit(f"\nThe demo expected exit code {expected}, and got {code}.")


def git(folder: Path, *args: str) -> None:
    identity = ["-c", "user.name=demo", "-c", "user.email=demo@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *args], cwd=folder, check=True, capture_output=True)


def commit(folder: Path, message: str) -> None:
    git(folder, "add", "-A")
    git(folder, "commit", "--no-verify", "-m", message)


def gate_everywhere(project: Path, change: str, expected: int) -> None:
    commit(project, change)
    with tempfile.TemporaryDirectory(prefix="gpuperf-demo-") as scratch:
        shallow, plain = Path(scratch, "shallow"), Path(scratch, "plain")
        git(project, "clone", "--depth=1", project.as_uri(), str(shallow))
        shutil.copytree(project, plain, ignore=shutil.ignore_patterns(".git", ".pytest_cache"))
        pytest(f"{change}: in a full clone", project, f"--gpuperf {PICK}", expected)
        pytest(f"{change}: in a shallow clone", shallow, f"--gpuperf {PICK}", expected)
        pytest(f"{change}: in a copy with no .git", plain, f"--gpuperf {PICK}", expected)


def edit(file: Path, old: str, new: str) -> None:
    file.write_text(file.read_text().replace(old, new))


def counts() -> None:
    with tempfile.TemporaryDirectory(prefix="gpuperf-demo-") as scratch:
        project = Path(shutil.copytree(CHECKOUT / "benchmarks/count_project", Path(scratch, "models")))
        (project / "pytest.ini").write_text("[pytest]\n")
        pytest("Record the work of a few small models", project, "--gpuperf-count --gpuperf-update", 0)
        edit(project / "gpt.py", "import torch\n", "# A comment.\nimport torch\n")
        pytest("A comment is added", project, "--gpuperf-count", 0)
        edit(project / "gpt.py", "F.scaled_dot_product_attention(q, k, v)", "(q @ k.mT / 4).softmax(-1) @ v")
        edit(project / "train.py", "    loss.backward()", "    assert not loss.isnan()\n    loss.backward()")
        pytest("Attention is written by hand, and the loss is checked", project, "--gpuperf-count", 1)


def times() -> None:
    with tempfile.TemporaryDirectory(prefix="gpuperf-demo-") as scratch:
        project = Path(scratch)
        shutil.copytree(CHECKOUT / "tests/kernels", project / "kernels", ignore=shutil.ignore_patterns("__pycache__"))
        (project / ".gitignore").write_text("__pycache__/\n")
        (project / "pytest.ini").write_text("[pytest]\n")
        git(project, "init", "--initial-branch=main")
        commit(project, "Add benchmarks")
        pytest("Record times for this machine", project, f"--gpuperf-update {PICK}", 0)
        commit(project, "Record baselines")
        source = project / SOURCE
        source.write_text(source.read_text() + "# A comment.\n")
        gate_everywhere(project, "A comment is added", 0)
        edit(source, FAST, SLOW)
        gate_everywhere(project, "Softmax does its work twice", 1)


def target() -> None:
    with tempfile.TemporaryDirectory(prefix="gpuperf-demo-") as scratch:
        project = Path(scratch)
        shutil.copytree(CHECKOUT / "tests/kernels", project / "kernels", ignore=shutil.ignore_patterns("__pycache__"))
        (project / "pytest.ini").write_text("[pytest]\n")
        flags = "--gpuperf-target=h200 --gpuperf-kernel=softmax,matmul,triton_swiglu"
        kernel = project / "kernels/triton_swiglu.py"
        pytest("Record what an H200 would launch", project, f"{flags} --gpuperf-update", 0)
        edit(kernel, "import torch\n", "# A comment.\nimport torch\n")
        pytest("A comment is added", project, flags, 0)
        edit(kernel, "BLOCK = 2048", "BLOCK = 32768")
        edit(project / SOURCE, FAST, SLOW)
        pytest("A Triton kernel gets a huge block, and softmax does its work twice", project, flags, 1)


if __name__ == "__main__":
    for part in (target,) if sys.argv[1:] == ["target"] else (counts, times):
        part()
    print("\nEvery comment passed, and every slowdown failed.")
