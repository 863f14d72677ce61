"""A user's project in a scratch folder, driven through pytest's command line."""

import json
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests import forked, scripted, sim

CHECKOUT = Path(__file__).resolve().parent.parent
PRELUDE = "import os, pytest, torch\nfrom tests import sim\nfrom tests.scripted import nap, time, work\n"
PLUGINS = ("-p", "pytest_gpuperf.plugin", "-p", "benchmark")


def git(folder, *args):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    done = subprocess.run(["git", *identity, *args], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


class Outcome:
    def __init__(self, result, run):
        self.code, self.run, self._result = result.ret, run, result
        self.text = f"{result.stdout.str()}\n{result.stderr.str()}"
        self.results = {row["id"].partition("::")[2]: row for row in run["results"]} if run else {}
        self.verdicts = {name: row["verdict"] for name, row in self.results.items()}

    @property
    def only(self):
        assert len(self.results) == 1, self.text
        return next(iter(self.results.values()))

    @property
    def notes(self):
        return {note["code"] for note in self.only["notes"]}

    def counts(self, **expected):
        self._result.assert_outcomes(**expected)
        return self

    def says(self, *phrases):
        for phrase in phrases:
            assert phrase in self.text, f"{phrase!r} is not in:\n{self.text}"
        return self

    def refused(self, *phrases):
        """A short usage error, before any test ran."""
        assert self.code == 4, self.text
        assert not any(word in self.text for word in ("Traceback", "INTERNALERROR", " passed", " failed"))
        return self.says(*phrases)


class Project:
    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path
        self.run_file = self.path.with_name(self.path.name + "-run.json")
        self.write("pytest.ini", "[pytest]\n")

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def tests(self, source, name="test_k.py"):
        self.write(name, PRELUDE + textwrap.dedent(source))
        return self

    def one(self, call, marker=""):
        """A project with a single test, `test_k`."""
        return self.tests(f"@pytest.mark.gpuperf({marker})\ndef test_k(gpuperf, gpuperf_device):\n    {call}\n")

    def pytest(self, *args, fresh=False):
        """Run pytest with exactly these arguments.

        `fresh` does so in a process of its own, which has torch loaded, or with "cold" in a new interpreter.
        """
        # Helper processes would not share this clock or simulated machine. A conftest or `tests.sim.plugin` does that.
        if sim.active() or scripted.active():
            args = ("-ogpuperf_confirm=rerun", *args)
        if fresh is True:
            (log := self.run_file.with_suffix(".log")).write_text("")
            code = forked.pytest([*PLUGINS, f"--basetemp={log.with_suffix('')}", *args], log).wait()
            return Outcome(pytest.RunResult(code, log.read_text().splitlines(), [], 0), None)
        run = self.pytester.runpytest_subprocess if fresh else self.pytester.runpytest_inprocess
        return Outcome(run(*PLUGINS, *args), None)

    def run(self, *args, fresh=False):
        """Run under --gpuperf, and load the run file."""
        (path := self.run_file).unlink(missing_ok=True)
        outcome = self.pytest("--gpuperf", f"--gpuperf-json={path}", *args, fresh=fresh)
        return Outcome(outcome._result, json.loads(path.read_text()) if path.exists() else None)

    def record(self, *args, **options):
        outcome = self.run("--gpuperf-update", *args, **options)
        assert outcome.code == 0, outcome.text
        return outcome

    @property
    def baseline(self):
        (path,) = (self.path / "baselines").glob("*.json")
        return path

    @property
    def counts_file(self):
        (path,) = (self.path / "baselines/counts").glob("*.json")
        return path

    def count(self, *args, **options):
        return self.run("--gpuperf-count", *args, **options)

    @property
    def entries(self):
        entries = json.loads(self.baseline.read_text())["entries"]
        return {key.partition("::")[2]: entry for key, entry in entries.items()}

    def git(self, *args):
        return git(self.path, *args)

    def commit(self, message="change"):
        if not (self.path / ".git").exists():
            self.git("init", "-q", "-b", "main")
            (self.path / ".git/info/exclude").write_text("/stdout\n/stderr\n/runpytest-*\n.benchmarks\n")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", message)
        return self.git("rev-parse", "HEAD")
