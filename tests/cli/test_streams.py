"""Outputs that are sent to the command's own standard output."""

import shlex
import subprocess
import sys

import pytest


@pytest.mark.parametrize("redirect", [">", ">>", "| cat >"])
def test_a_log_keeps_its_other_lines(project, scripted, redirect):
    project.one("gpuperf(work)").run()
    show = shlex.join([sys.executable, "-m", "pytest_gpuperf", "show", str(project.run_file), "--csv=/dev/stdout"])
    subprocess.run(f"(echo before; {show}; echo after) {redirect} log", shell=True, check=True, cwd=project.path)
    first, _heading, row, last = (project.path / "log").read_text().splitlines()
    assert (first, last) == ("before", "after")
    assert "test_k.py::test_k" in row
