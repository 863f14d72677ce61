"""How many wrong kernels fail their check, and how many right ones, beside ``torch.testing.assert_close``.

``python -m benchmarks.checks [-k EXPRESSION] [--seed=N]``. Compiling takes most of its few minutes.
"""

import json
import subprocess
import sys
from pathlib import Path

PROJECT = Path(__file__).with_name("checks_project")
FEW_CALLS = ("--gpuperf", "--gpuperf-max-iters=3", "--gpuperf-warmup-iters=1")


def main() -> int:
    command = [sys.executable, "-m", "pytest", "-qs", "-pno:cacheprovider", "--tb=short", *FEW_CALLS, *sys.argv[1:]]
    done = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    if done.returncode:
        print(done.stdout.rpartition("= FAILURES =")[2].partition("= gpuperf =")[0], done.stderr)
    rows = [json.loads(line[4:]) for line in done.stdout.splitlines() if line.startswith("ROW ")]
    for row in rows:
        if bool(row["failure"]) != (row["variants"] == "wrong"):
            print(row["operator"], row["kind"], row["dtype"], row["failure"] or "passes", sep=", ")
    print("\n| Variants | Operators | Checked | Fail | Fail `assert_close` |\n|---|---|---|---|---|")
    for variants in ("wrong", "right"):
        for held_out, words in ((False, "Tuned on"), (True, "Held out")):
            some = [row for row in rows if (row["variants"], row["held_out"]) == (variants, held_out)]
            failing = (sum(bool(row[key]) for row in some) for key in ("failure", "assert_close"))
            print("", variants, words, len(some), *failing, "", sep=" | ")
    return done.returncode


if __name__ == "__main__":
    sys.exit(main())
