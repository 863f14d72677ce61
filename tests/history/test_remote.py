import http.server
import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import yaml

from tests.lab.conftest import CONFTEST
from tests.project import CHECKOUT, git
from tests.unit import records

HERE = Path()


def recorded_runs(remote, branch="trunk"):
    return len(git(remote, "ls-tree", "-r", "--name-only", branch, "runs").split())


@pytest.mark.parametrize("through", ["url", "clone"])
def test_eight_pushes_at_once_all_land(remote, tmp_path, through):
    git(remote, "config", "receive.denyNonFastForwards", "true")
    jobs = []
    for n in range(8):
        history = remote.as_uri() if through == "url" else git(HERE, "clone", "-q", remote, f"clone{n}") + f"clone{n}"
        run = records.saved(HERE, 0, {f"k{n}": 1})
        jobs.append(([sys.executable, "-m", "pytest_gpuperf", "record", run, f"--history={history}", "--push"], n))
    jobs = [
        subprocess.Popen(job, env={**os.environ, "PYTHONPATH": str(CHECKOUT), "XDG_CACHE_HOME": f"{tmp_path}/{n}"})
        for job, n in jobs
    ]
    assert [job.wait() for job in jobs] == [0] * 8
    assert recorded_runs(remote) == git(remote, "show", "trunk:baselines/h100.json").count("anchor") == 8


@pytest.mark.parametrize("through", ["url", "clone"])
def test_a_rejected_push_loses_nothing(remote, cli, through):
    history = remote.as_uri() if through == "url" else git(HERE, "clone", "-q", remote, "clone") + "clone"
    first, second = (records.saved(HERE, n, {"k": 1}) for n in range(2))
    hook = remote / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\necho protected branch; exit 1\n")
    hook.chmod(0o755)
    said = cli("record", first, f"--history={history}", "--push", code=2)
    assert "protected branch" in said and "run the same command again" in said
    hook.unlink()
    cli("record", second, f"--history={remote}", "--push")
    for _ in range(2):
        cli("record", first, f"--history={history}", "--push")
    assert recorded_runs(remote) == 2


def test_a_clone_pushes_what_was_recorded_earlier_and_a_branch_can_be_named(remote, cli):
    git(HERE, "clone", "-q", remote, "clone")
    first, second = (records.saved(HERE, n, {"k": 1}, prefix="--x $(y)") for n in range(2))
    cli("record", first, "--history=clone")
    cli("record", second, "--history=clone", "--push")
    assert (recorded_runs(remote), git("clone", "status", "--porcelain")) == (2, "")
    cli("record", first, f"--history={remote.as_uri()}#perf", "--push")
    assert recorded_runs(remote, "perf") == 1
    assert "needs --push" in cli("record", first, f"--history={remote.as_uri()}", code=2)
    assert "is neither" in cli("record", first, "--history=clone/runs", "--push", code=2)
    shutil.rmtree("cache")
    assert "2 runs" in cli("report", f"--history={remote.as_uri()}", "--html=out.html")


def test_a_clones_own_changes_survive_another_jobs_push(remote, cli):
    url = f"--history={remote.as_uri()}"
    cli("record", records.saved(HERE, 0, {"a": 1, "b": 1}), url, "--push")
    git(HERE, "clone", "-q", remote, "clone")
    cli("accept", records.saved(HERE, 1, {"a": 2}), "--reason=intended", "--history=clone")
    cli("record", records.saved(HERE, 2, {"a": 1, "b": 0.5}), url, "--push")
    cli("record", records.saved(HERE, 3, {"c": 3}), "--history=clone", "--push")
    entries = json.loads(git(remote, "show", "trunk:baselines/h100.json"))["entries"]
    assert [entry["anchor"]["median_s"] for entry in entries.values()] == [0.002, 0.0005, 0.003]


@pytest.mark.parametrize("through", ["url", "clone"])
def test_what_a_killed_job_leaves_jams_nothing(remote, cli, through):
    history = remote.as_uri() if through == "url" else git(HERE, "clone", "-q", remote, "clone") + "clone"
    first, other, last = (records.saved(HERE, n, {"k": 1}) for n in range(3))
    cli("record", first, f"--history={history}", "--push")
    (inside,) = HERE.glob("cache/pytest-gpuperf/*" if through == "url" else "clone/.git")
    cli("record", other, f"--history={remote}#trunk", "--push")
    (inside / "refs/gpuperf").mkdir(exist_ok=True)
    for name in ("gpuperf-at-work", "shallow.lock", "config.lock", "index.lock", "refs/gpuperf/tip.lock"):
        (inside / name).touch()
    cli("record", last, f"--history={history}", "--push")
    assert recorded_runs(remote) == 3


def test_a_lock_of_the_users_own_is_left_alone(remote, cli):
    git(HERE, "clone", "-q", remote, "clone")
    cli("record", records.saved(HERE, 0, {"k": 1}), "--history=clone")
    Path("clone/.git/index.lock").touch()
    assert "index.lock" in cli("record", records.saved(HERE, 1, {"k": 1}), "--history=clone", "--push", code=2)


def test_a_git_that_is_too_old_is_named(remote, cli, tmp_path, monkeypatch):
    Path("git").write_text(
        f'#!/bin/sh\n[ $1 = version ] && exec echo git version 2.25.1\nexec {shutil.which("git")} "$@"\n'
    )
    Path("git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    said = cli("report", f"--history={remote.as_uri()}", "--html=out.html", code=2)
    assert "needs git 2.31 or later, and this is git version 2.25.1" in said


def test_credentials_reach_no_file_and_no_output(remote, cli, tmp_path, monkeypatch):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://ci:s3cret@127.0.0.1:{server.server_port}/history.git"
        said = cli("record", run := records.saved(HERE, 0, {"k": 1}), f"--history={url}", "--push", code=2)
        server.shutdown()
    for name, value in {"COUNT": "1", "KEY_0": f"url.{remote.as_uri()}.insteadOf", "VALUE_0": url}.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    said += cli("record", run, f"--history={url}", "--push") + cli("report", f"--history={url}", "--html=out.html")
    assert "127.0.0.1" in said and "s3cret" not in said
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]


@pytest.mark.long
def test_the_timed_stages_follow_a_history(project, remote, cli, tmp_path, monkeypatch):
    """Runs the workflows' own commands."""
    project.write("conftest.py", CONFTEST)
    project.write(".gitignore", "*.json\n*.html\n*.md\n.pytest_cache\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary := tmp_path / "summary.md"))

    def stage(name):
        job = yaml.safe_load((CHECKOUT / f"docs/workflows/{name}.yml").read_text())["jobs"]["time"]
        commands = [step["run"].replace("$HISTORY", remote.as_uri()) for step in job["steps"] if "run" in step]
        for tool, *args in (shlex.split(os.path.expandvars(command)) for command in commands):
            if tool == "pytest":
                outcome = project.pytest(*args)
            elif tool == "gpuperf" and args[0] != "bisect":
                cli(*args)
        return outcome

    first = project.one("gpuperf(work, 1)").commit()
    stage("record").counts(passed=1)
    project.one("gpuperf(work, 0.5)").commit()
    stage("record").says("1 faster")
    project.git("checkout", "-qb", "stale-branch", first)
    project.commit("branched before the gain")
    stage("gate").counts(passed=1).says(f"at {first[:7]}")
    project.git("checkout", "-qb", "slow", "main")
    project.one("gpuperf(work, 1)", "confirm='rerun'").commit()
    stage("gate").counts(failed=1)
    assert "| **slower** | test\\_k | 500 us → 1.00 ms |" in (project.path / "summary.md").read_text()
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "slow")
    stage("record").counts(failed=1)
    assert "1 slower" in summary.read_text()
    stage("gate").counts(failed=1)
    cli("accept", "run.json", "--reason=needed", f"--history={remote.as_uri()}", "--push")
    stage("gate").counts(passed=1)
    assert recorded_runs(remote) == 3 and "Kernel trends" in (project.path / "trends.html").read_text()
    project.run(f"--gpuperf-baselines={remote.as_uri()}", "--gpuperf-update").refused("use gpuperf record")
    remote.rename(tmp_path / "away")
    stage("gate").counts(passed=1).says("using the cache")
    shutil.rmtree(tmp_path / "cache")
    stage("gate").refused("none of it is cached")
