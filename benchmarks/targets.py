"""``--gpuperf-target`` on real code. It needs a CUDA build of torch.

``python -m benchmarks.targets everyday``
``python -m benchmarks.targets models [-k EXPRESSION]``, which needs torchvision and transformers
``python -m benchmarks.targets liger FOLDER``, in which Liger-Kernel 0.8.7's wheel has been unpacked
``python -m benchmarks.targets history CLONE``, of Liger-Kernel
``python -m benchmarks.targets tutorials FOLDER``, which holds Triton's, and needs pandas, matplotlib and tabulate
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tests import h200

SUITES = Path(__file__).parent / "target_suites"
Results = dict[str, dict[str, Any]]


@contextlib.contextmanager
def project(suite: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gpuperf-targets-") as scratch:
        shutil.copy(SUITES / f"{suite}.py", Path(scratch, "test_suite.py"))
        Path(scratch, "pytest.ini").write_text("[pytest]\n")
        yield Path(scratch)


def run(folder: Path, what: str, *args: str, shows: str = "^$", **variables: str) -> Results:
    command = [sys.executable, "-m", "pytest", "-q", "--gpuperf-target=h200", "--gpuperf-json=run.json", *args]
    began = time.monotonic()
    text = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True).stdout
    results = {each["id"]: each for each in json.loads((folder / "run.json").read_text())["results"]}
    reasons = Counter(f"{each['verdict']} ({each['reason']})" for each in results.values())
    print(f"{what}, {time.monotonic() - began:.0f} s: {text.splitlines()[-1]}; {dict(reasons)}", flush=True)
    print(*(f"  {line[:250]}\n" for line in text.splitlines() if line and re.search(shows, line)), sep="", end="")
    return results


def twice(suite: str, *args: str) -> None:
    with project(suite) as folder:
        run(folder, "recorded", "--gpuperf-update", *args, shows="^(NOT MEASURED|FAILED|SKIPPED)")
        run(folder, "again", *args, shows="^(SLOWER|INCONCLUSIVE|FASTER)")


@contextlib.contextmanager
def edited(path: Path, old: str, new: str) -> Iterator[None]:
    before = path.read_text()
    assert old in before
    path.write_text(before.replace(old, new))
    yield
    path.write_text(before)


def liger(unpacked: Path) -> None:
    with project("liger") as folder:
        ops = Path(shutil.copytree(unpacked / "liger_kernel", folder / "liger_kernel")) / "ops"
        cache = {"TRITON_CACHE_DIR": str(folder / "cache")}

        def compiled() -> set[Path]:
            return set(folder.glob("cache/**/*.cubin"))

        ours = run(folder, "recorded, with no cache", "--gpuperf-update", **cache)
        cards = {each["id"]: each for each in h200.load("liger/record")["results"]}
        unequal = {key: (ours[key]["peak_bytes"], each["peak_bytes"]) for key, each in cards.items()}
        print("Peaks that differ from the card's:", {key: pair for key, pair in unequal.items() if len(set(pair)) > 1})
        traced = [each for each in h200.load("liger/slower")["results"] if each["cause"]]
        launches = {each["id"]: int(each["cause"].split()[1]) for each in traced}
        differing = [key for key, count in launches.items() if ours[key]["work"]["counts"]["launches"] != count]
        print(f"Of the {len(launches)} whose launches the card counted, these differ:", differing)
        run(folder, "untouched", **cache)
        with edited(ops / "swiglu.py", "import triton\n", "# A comment.\nimport triton\n"):
            before = compiled()
            run(folder, "a comment", **cache)
            print("  compiled:", [each.stem for each in compiled() - before])
        warps = "    BLOCK_SIZE, num_warps = calculate_settings(n_cols)\n"
        with (
            edited(ops / "swiglu.py", warps, f"{warps}    num_warps = 1\n"),
            edited(
                ops / "geglu.py", "    c = torch.empty_like(a)\n", "    a = a.clone()\n    c = torch.empty_like(a)\n"
            ),
        ):
            run(folder, "the card's 19", shows=r"^(SLOWER|INCON|\s{8,}\S+\.py:\d+ )", REPEATS="11", **cache)
        with edited(ops / "swiglu.py", "    tl.store(c_ptr + ", "    c_row = c_row * 2\n    tl.store(c_ptr + "):
            before = compiled()
            run(folder, "one kernel edited", shows="^INCON", **cache)
            print("  compiled:", [each.stem for each in compiled() - before])


def history(clone: Path) -> None:
    with project("fused_loss") as folder:
        for commit, args in (("2845fe83^", ["--gpuperf-update"]), ("2845fe83", [])):
            shutil.rmtree(folder / "liger_kernel", ignore_errors=True)
            archive = subprocess.check_output(["git", "archive", f"{commit}:src", "liger_kernel"], cwd=clone)
            subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
            run(folder, commit, *args, shows=r"^(ADDED|SLOWER|NOT|\s{4,}\S+\.py:\d+ )")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("everyday", "models", "liger", "history", "tutorials"))
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("-k", default="")
    arguments = parser.parse_args()
    os.environ["TUTORIALS"] = str(arguments.folder and arguments.folder.resolve())
    if arguments.step in ("everyday", "models", "tutorials"):
        twice(arguments.step, "-k", arguments.k)
    else:
        {"liger": liger, "history": history}[arguments.step](arguments.folder)


if __name__ == "__main__":
    main()
