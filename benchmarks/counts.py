"""The gate on counts, on a small GPT, a ResNet and a training step: what it catches, how steady it is, what it costs.

``python -m benchmarks.counts [regressions] [steady] [cost] [large]``
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from . import forks
from .release import CHECKOUT


class Edit(NamedTuple):
    """The right line is the one of ``new`` that ends in ``#``, or else its first."""

    test: str
    file: str
    old: str
    new: str


ATTENTION = "y = F.scaled_dot_product_attention(q, k, v)"
GELU = "h = F.gelu(h)"
SHIFT = "shifted = logits - logits.amax(-1, keepdim=True)"
POOL = "pooled = torch.mean(x, (2, 3))"
IN = "\n        "
# fmt: off
REGRESSIONS = {
    "attention by hand": Edit("gpt", "gpt.py", ATTENTION, "y = (q @ k.mT / 4).softmax(-1) @ v"),
    "attention, head by head and row by row": Edit("gpt", "gpt.py", ATTENTION, "y = torch.stack([torch.cat([F.scaled_dot_product_attention(q[:, i, None, j : j + 8], k[:, i, None], v[:, i, None])[:, 0] for j in range(0, length, 8)], 1) for i in range(self.heads)], 1)"),
    "GELU by hand": Edit("gpt", "gpt.py", GELU, "h = 0.5 * h * (1 + torch.tanh(0.79788 * (h + 0.044715 * h**3)))"),
    "a cast to float64": Edit("gpt", "gpt.py", ATTENTION, f"q, k, v = q.double(), k.double(), v.double(){IN}{ATTENTION}{IN}y = y.float()"),
    "a copy there and back": Edit("gpt", "gpt.py", GELU, f"{GELU}{IN}h = h.mT.contiguous().mT.contiguous()  #"),
    "a block run twice": Edit("gpt", "gpt.py", "x = block(x)", "x = block(block(x))"),
    "a check for NaN": Edit("gpt", "gpt.py", GELU, f"{GELU}{IN}assert not h[0, 0].isnan().any()  #"),
    "a graph break": Edit("score", "gpt.py", SHIFT, f"{SHIFT}\n    torch._dynamo.graph_break()  #"),
    "a branch in compiled code": Edit("score", "gpt.py", SHIFT, f"{SHIFT}\n    if shifted.max() > 1:  #{IN}shifted = shifted - 1"),
    "recompiles": Edit("score", "gpt.py", "dynamic=True", "dynamic=False"),
    "a fall back to eager": Edit("score", "gpt.py", "def score(", "@torch.compiler.disable\ndef shift(x):\n    return x - 1\n\n\ndef score("),
    "a Python loop over the batch": Edit("resnet", "resnet.py", "x = self.blocks(x)", "x = torch.cat([self.blocks(each[None]) for each in x])"),
    "a padding": Edit("resnet", "resnet.py", "x = self.blocks(x)", f"x = F.pad(x, (8, 8, 8, 8)){IN}x = self.blocks(x)"),
    "changes of layout": Edit("resnet", "resnet.py", "return F.relu(x + y)", f"y = y.to(memory_format=torch.channels_last).contiguous(){IN}return F.relu(x + y)"),
    "a mask for ReLU": Edit("resnet", "resnet.py", "return F.relu(x + y)", "return torch.where(x + y > 0, x + y, 0)"),
    "nonzero": Edit("resnet", "resnet.py", POOL, f"{POOL}{IN}self.active = pooled.nonzero()  #"),
    "loss.item()": Edit("step", "train.py", "return loss.detach()", "return loss.item()"),
    "a print": Edit("step", "train.py", "loss.backward()", "print(loss)\n    loss.backward()"),
    "the forward pass twice": Edit("step", "train.py", "loss.backward()", "loss = loss + model(tokens[:, :-1]).mean()\n    loss.backward()"),
    "cross entropy by hand": Edit("step", "train.py", "loss = F.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())", "loss = -(F.one_hot(tokens[:, 1:], 512) * logits.double().softmax(-1).log()).sum(-1).mean()"),
}
# fmt: on
FIRST_LINES = {"recompiles": "def score(logits):", "a fall back to eager": "@torch.compiler.disable"}
"""Where the edit is not on a line that runs."""
MANY = "import torch\ndef run(x):\n    for _ in range({}):\n        x = x + 1\ndef test_k(gpuperf): gpuperf(run, torch.ones(4))"


@contextlib.contextmanager
def project() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gpuperf-counts-") as scratch:
        folder = Path(shutil.copytree(CHECKOUT / "benchmarks/count_project", Path(scratch, "project")))
        (folder / "pytest.ini").write_text("[pytest]\n")
        yield folder


def counted(folder: Path, *args: str) -> list[dict[str, Any]]:
    forks.pytest(folder, "--gpuperf-count", f"--gpuperf-json={folder.parent / f'{os.getpid()}.json'}", *args)
    return list(json.loads((folder.parent / f"{os.getpid()}.json").read_text())["results"])


def regressions() -> None:
    with project() as folder:
        counted(folder, "--gpuperf-update")
        for name, edit in REGRESSIONS.items():
            before = (folder / edit.file).read_text()
            after = before.replace(edit.old, edit.new)
            if name == "a fall back to eager":
                after = after.replace("return shifted.exp().sum(-1).log()", "return shift(shifted.exp().sum(-1).log())")
            (folder / edit.file).write_text(after)
            (result,) = counted(folder, "-k", f"test_{edit.test}")
            (folder / edit.file).write_text(before)
            rows = edit.new.splitlines()
            right = FIRST_LINES.get(name) or next((row for row in rows if row.endswith("#")), rows[0])
            first = result["lines"][0] if result["lines"] else {"file": "", "line": 1, "added": ""}
            is_right = first["file"] == edit.file and right.strip() in after.splitlines()[first["line"] - 1]
            print(f"| {name} | {result['verdict']} | {is_right} | {result['detail']} | {first['added']} |", flush=True)


def steady(runs: int) -> None:
    """Each interpreter has its own hash seed and threads, and forks for each run. They crowd the cores."""

    def repeated(seed: int) -> list[str]:
        env = {"PYTHONHASHSEED": str(seed), "OMP_NUM_THREADS": str(seed % 4 + 1), "GPUPERF_DEVICE_KEY": f"box{seed}"}
        command = [sys.executable, "-m", __spec__.name, f"--repeat-in={folder}", f"--runs={runs // 20}"]
        lines = subprocess.check_output(command, env=os.environ | env, text=True).splitlines()
        print(f"Hash seed {seed}: {dict(Counter(lines))}", flush=True)
        return lines

    with project() as folder, ThreadPoolExecutor((os.cpu_count() or 1) + 1) as pool:
        counted(folder, "--gpuperf-update")
        seen = Counter(itertools.chain.from_iterable(pool.map(repeated, range(20))))
    print(f"{runs} runs, by verdict and ratio: {dict(seen)}")


def _repeat(folder: Path, runs: int) -> None:
    for _ in range(runs):
        print(*(f"{each['verdict']} {each['ratio']}" for each in counted(folder)), sep="\n")


def _seconds(folder: Path, *args: str, repeats: int = 5) -> float:
    def once() -> float:
        began = time.monotonic()
        subprocess.run([sys.executable, "-m", "pytest", *args], cwd=folder, capture_output=True)
        return time.monotonic() - began

    return statistics.median(once() for _ in range(repeats))


def cost() -> None:
    with project() as folder:
        _seconds(folder, "--gpuperf-update", repeats=1)
        plain, counting, timed = (_seconds(folder, *args) for args in ((), ["--gpuperf-count"], ["--gpuperf"]))
        off = "from pytest_gpuperf.session.measuring import Measuring\nMeasuring._count = lambda *_: (None, [])\n"
        (folder / "conftest.py").write_text(off)
        _seconds(folder, "--gpuperf-update", repeats=1)
        without = _seconds(folder, "--gpuperf")
    print(
        f"pytest {plain:.1f} s; --gpuperf-count {counting:.1f} s; --gpuperf {timed:.1f} s, or {without:.1f} s uncounted"
    )


def large() -> None:
    for count in (10_000, 100_000):
        with project() as folder:
            (folder / "test_models.py").write_text(MANY.format(count))
            counted(folder, "--gpuperf-update")
            began = time.monotonic()
            counted(folder)
            size = (folder / "baselines/counts/cpu.json").stat().st_size
            print(f"{count:,} operators: {time.monotonic() - began:.1f} s a run, and a file of {size} bytes")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="*", default=["regressions", "steady", "cost", "large"])
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--repeat-in", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    forks.preload("torch._dynamo", "torch._functorch.aot_autograd")
    if arguments.repeat_in:
        return _repeat(arguments.repeat_in, arguments.runs)
    steps = {"regressions": regressions, "steady": lambda: steady(arguments.runs), "cost": cost, "large": large}
    for name in arguments.steps:
        steps[name]()
    return None


if __name__ == "__main__":
    main()
