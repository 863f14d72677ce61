"""The files of `gpuperf init`, checked by each service's own rules, and played at its default depth of clone."""

import json
import os
import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from tests.project import CHECKOUT, git
from tests.team.services import GitHub, GitLab, Service

KERNEL = "def scale(x):\n    return x * 2\n"
SLOWER = "def scale(x):\n    x = x.clone()\n    return x * 2\n"
TEST = "import torch, ops\ndef test_scale(gpuperf): gpuperf(ops.scale, torch.ones(2**16))\n"


@pytest.fixture
def ops(project, tmp_path):
    project.write("pytest.ini", "[pytest]\naddopts = -p pytest_gpuperf.plugin\npythonpath = .\n")
    project.write("ops.py", KERNEL)
    project.write("test_ops.py", TEST)
    git(tmp_path, "init", "-q", "--bare", "-b", "main", "origin.git")
    return project


@pytest.mark.parametrize(("name", "kind"), [("github", GitHub), pytest.param("gitlab", GitLab, marks=pytest.mark.long)])
def test_a_slow_branch_is_red_with_nothing_recorded_and_the_night_finds_its_commit(ops, cli, tmp_path, name, kind):
    def push():
        ops.git("push", "-q", "--all", tmp_path / "origin.git")

    cli("init", f"--ci={name}")
    service = kind(tmp_path / "origin.git", tmp_path)
    ops.commit()
    ops.git("checkout", "-qb", "slow")
    ops.write("ops.py", SLOWER)
    culprit = ops.commit("Copy first")
    for _ in range(21):
        ops.git("commit", "-qm", "Nothing", "--allow-empty")
    push()
    (job,) = service.request("slow").values()
    assert not job.passed and re.search(r"SLOWER +test_scale +work \+.*\n +ops.py:2 +x = x.clone", job.log), job.log
    assert "ops.py:2" in (job.folder / "summary.md").read_text()

    (job,) = service.night().values()
    assert job.passed and (job.folder / "trends.html").exists(), job.log
    ops.git("branch", "-f", "main", "slow")
    push()
    (job,) = service.night().values()
    assert not job.passed and re.search(rf"by this commit:\n  {culprit} Copy first\n +ops.py:2", job.log), job.log


@pytest.mark.parametrize("target", [[], ["--target=H200"]])
def test_the_files_pass_actionlint_and_gitlabs_schema(ops, cli, monkeypatch, target):
    if not shutil.which("actionlint"):
        assert not os.environ.get("REQUIRE_TOOLS")
        pytest.skip("needs actionlint")
    ops.write("my lib/pytest.ini", "[pytest]\n")
    ops.commit()
    monkeypatch.chdir("my lib" if target else ".")
    cli("init", "--comment", *target)
    cli("init", "--ci=gitlab", *target)
    schema = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.gitlab-ci", ".gitlab-ci.yml"]
    for command in (["actionlint"], schema):
        done = subprocess.run(command, cwd=ops.path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout
    texts = [(ops.path / each).read_text() for each in (".gitlab-ci.yml", ".github/workflows/gpuperf-gate.yml")]
    assert all("recursive" in text and ("--gpuperf-unsettled" in text) == bool(target) for text in texts)


def test_a_pipeline_of_the_projects_own_is_kept(ops, cli):
    own = ops.write(".gitlab-ci.yml", "unit:\n  script: pytest\n")
    assert "add `include: [{local: .gitlab/gpuperf.yml}]`" in cli("init", "--ci=gitlab")
    assert own.read_text() == "unit:\n  script: pytest\n" and Path(".gitlab/gpuperf.yml").exists()


def recipe(language, first_line):
    page = (CHECKOUT / "docs/ci.md").read_text()
    return textwrap.dedent(re.search(rf"```{language}\n({first_line}.*?)```", page, re.DOTALL)[1])


@pytest.mark.long
def test_the_recipe_for_slurm(ops, tmp_path):
    """The scheduler takes its own lines for comments, and so does the shell."""
    ops.commit()
    ops.git("checkout", "-qb", "slow")
    ops.write("ops.py", SLOWER.replace("x.clone()", "x.clone().sin().cos()"))
    done = Service(None, tmp_path).shell(recipe("sh", "#!/bin/bash\n#SBATCH"), ops.path, {"SLURM_JOB_ID": "7"})
    assert done.returncode == 1 and "raced against" in done.stdout and (ops.path / "run-7.json").exists(), done.stdout


def test_the_recipe_for_docker(ops, tmp_path):
    """Its command, in a folder with no git, and with the project's code among the installed packages."""
    (command,) = re.findall(r"^CMD (.*)", recipe("dockerfile", "FROM"), re.MULTILINE)
    ops.count("--gpuperf-update")
    (packages := tmp_path / "site-packages").mkdir()
    ops.write("pytest.ini", "[pytest]\naddopts = -p pytest_gpuperf.plugin\n")
    (ops.path / "ops.py").unlink()
    shutil.copy(ops.write("src/ops.py", SLOWER), packages)
    env = {"GPUPERF_COMMIT": "ABCDEF1234", "PYTHONPATH": f"{packages}:{CHECKOUT}"}
    done = Service(None, tmp_path).shell(command.replace("/out/", ""), ops.path, env)
    assert done.returncode == 1 and "src/ops.py:2" in done.stdout, done.stdout
    assert json.loads((ops.path / "run.json").read_text())["commit"] == "abcdef1234"
