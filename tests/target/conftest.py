"""These need a CUDA build of torch: `make test-target`. Starting it takes seconds, so each run holds many cases."""

import json
import os
import re
import subprocess
import sys
import textwrap

import pytest

from tests.conftest import OUTSIDE
from tests.project import CHECKOUT, Outcome, git

PRELUDE = "import os, pytest, torch\nimport torch.nn.functional as F\nfrom torch import nn\n"
ENV = {name: value for name, value in os.environ.items() if not re.fullmatch(OUTSIDE, name)}


class Suite:
    def __init__(self, path):
        self.path = path
        self.write("pytest.ini", "[pytest]\n")

    def write(self, name, text):
        (self.path / name).write_text((PRELUDE if name.endswith(".py") else "") + textwrap.dedent(text))
        return self

    def commit(self):
        for command in (["init", "-q", "-b", "main"], ["add", "-A"], ["commit", "-qm", "change"]):
            git(self.path, *command)

    def run(self, *args, target="h200", **variables):
        (out := self.path.with_suffix(".json")).unlink(missing_ok=True)
        command = [sys.executable, "-m", "pytest", "-rA", "-p", "no:cacheprovider", f"--gpuperf-json={out}", *args]
        command += [f"--gpuperf-target={target}"] if target else []
        env = ENV | {"PYTHONPATH": f"{CHECKOUT}:{self.path}", "COLUMNS": "250", "OMP_NUM_THREADS": "1"}
        env |= variables
        done = subprocess.run(command, cwd=self.path, env=env, capture_output=True, text=True)
        result = pytest.RunResult(done.returncode, done.stdout.splitlines(), done.stderr.splitlines(), 0)
        outcome = Outcome(result, json.loads(out.read_text()) if out.exists() else None)
        outcome.tests = {
            name: kind for kind, name in re.findall(r"^(PASSED|FAILED|ERROR) \S+?::(\S+)", done.stdout, re.M)
        }
        return outcome


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    return Suite(tmp_path_factory.mktemp("suite"))


@pytest.fixture
def own_suite(tmp_path):
    (tmp_path / "suite").mkdir()
    return Suite(tmp_path / "suite")
