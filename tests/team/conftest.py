"""A team: a bare repository with its history branch, a developer's clone, and CI jobs that run the shipped workflows."""

import os
import shlex

import pytest
import yaml

from tests.lab.conftest import CONFTEST, with_one_pair
from tests.project import CHECKOUT, git

SUITE = "import {0}\nfrom tests.scripted import work\ndef test_{1}(gpuperf): gpuperf(work, {0}.MS)\n"


class Team:
    def __init__(self, project, cli, monkeypatch):
        self.project, self.cli, self._patch = project, cli, monkeypatch
        self.origin, self.desk = (project.path / name for name in ("origin.git", "desk"))
        self.history, self.jobs = f"{self.origin.as_uri()}#gpuperf-history", 0
        git(project.path, "init", "-q", "--bare", "-b", "main", self.origin)
        git(project.path, "clone", "-q", self.origin, self.desk)
        self.git("checkout", "-qB", "main")
        files = {"pytest.ini": "[pytest]\n", "conftest.py": CONFTEST, "norm.py": "MS = 1", "gemm.py": "MS = 1"}
        self.edit(files | {f"test_{name}.py": SUITE.format(name, name) for name in ("norm", "gemm")})
        self.git("push", "-q", "origin", "main")

    def git(self, *args):
        return git(self.desk, *args)

    def edit(self, files):
        for name, text in files.items():
            self.project.write(f"desk/{name}", text)
        self.git("add", "-A")
        self.git("commit", "-qm", "Edit " + " ".join(files))
        return self.git("rev-parse", "HEAD")

    def branch(self, name, files):
        self.git("checkout", "-qb", name, "main")
        return self.edit(files)

    def merge(self, name, how="--squash"):
        self.git("checkout", "-q", "main")
        self.git("merge", "-q", how, "--no-commit", name)
        self.git("commit", "-qm", f"Land {name}")
        self.git("push", "-q", "origin", "main")
        return self.git("rev-parse", "HEAD")

    def at_desk(self, *args, **options):
        self._patch.chdir(self.desk)
        return self.cli(*args, **options)

    def _job(self, workflow, commit, device, branch=None):
        """As actions/checkout does it: one commit."""
        self.git("push", "-qf", "origin", f"{commit}:refs/pull/job")
        self._patch.chdir(self.project.path)
        self.jobs += 1
        self.runner = self.project.path / f"runner-{self.jobs}"
        git(self.project.path, "init", "-q", self.runner)
        git(self.runner, "remote", "add", "origin", self.origin.as_uri())
        git(self.runner, "fetch", "-q", "--depth=1", "origin", "refs/pull/job")
        git(self.runner, "checkout", "-q", *(("-B", branch) if branch else ("--detach",)), commit)
        self._patch.chdir(self.runner)
        self._patch.setenv("GPUPERF_DEVICE_KEY", device)
        self._patch.setenv("GITHUB_STEP_SUMMARY", os.devnull)
        self._patch.setenv("HISTORY", self.history)
        job = yaml.safe_load((CHECKOUT / f"docs/workflows/{workflow}.yml").read_text())["jobs"]["time"]
        (command,) = (step["run"] for step in job["steps"] if step.get("run", "").startswith("pytest "))
        outcome = self.project.pytest(*shlex.split(os.path.expandvars(command))[1:])
        outcome.file = self.runner / "run.json"
        outcome.markdown = (self.runner / "summary.md").read_text() if workflow == "gate" else None
        return outcome

    def gate(self, name, device="a100", *, green):
        """On a trial merge into main, as `pull_request` does."""
        self.git("checkout", "-q", "--detach", "main")
        tips = [self.git("rev-parse", each) for each in (name, "main")]
        self.git("merge", "-q", "--no-ff", name, "-m", "Merge {} into {}".format(*tips))
        commit = self.git("rev-parse", "HEAD")
        self.git("checkout", "-q", name)
        outcome = self._job("gate", commit, device)
        assert outcome.code == (0 if green else 1), outcome.text
        return outcome

    def measure(self, device="a100", *, green=True):
        outcome = self._job("record", self.git("rev-parse", "main"), device, "main")
        assert outcome.code == (0 if green else 1), outcome.text
        return outcome

    def record(self, outcome):
        """In that job's clone, which has no later commit."""
        self._patch.chdir(outcome.file.parent)
        return self.cli("record", "run.json", f"--history={self.history}", "--push")

    def allow(self, outcome, reason, *args):
        said = self.at_desk("allow", outcome.file, f"--reason={reason}", *args)
        self.edit({})
        return said


@pytest.fixture
def team(project, cli, monkeypatch):
    with_one_pair(monkeypatch)
    return Team(project, cli, monkeypatch)


@pytest.fixture
def recorded(team):
    team.record(team.measure())
    return team
