"""Runners as teams have them: of a new model, or with no git."""

import shutil

import pytest

from tests.lab.conftest import LEVEL, LOST, TEST, judged, kernel, touch

SHA = "0123456789abcdef0123456789abcdef01234567"


@pytest.fixture
def branch(repo):
    repo.commit()
    repo.git("checkout", "-qb", "change")
    return repo


def test_with_no_baseline_a_branch_is_raced_against_its_merge_base(branch):
    base = branch.git("rev-parse", "HEAD")
    branch.git("checkout", "-q", "main")
    branch.write("kernel.py", kernel("3"))
    branch.commit()
    assert branch.run().only["verdict"] == "new"
    branch.git("checkout", "-q", "change")
    touch(branch)
    assert judged(branch.run("--gpuperf-strict").counts(passed=1).only) == LEVEL
    branch.write("kernel.py", kernel("1.3"))
    outcome = branch.run().counts(failed=1).says(f"raced against {base[:7]}", "gpuperf allow")
    assert judged(outcome.only) == LOST
    assert judged(branch.run("--gpuperf-confirm-budget=1us").only) == ("inconclusive", "not-confirmed")


def test_an_allowance_holds_there_and_follows_a_rename(branch):
    branch.write("kernel.py", kernel("1.3"))
    branch.write("test_k.py", TEST.format(module="kernel").replace("test_k", "test_renamed"))
    assert judged(branch.run("--gpuperf-strict").counts(failed=1).only) == ("new", "no-baseline")
    terms = 'reason = "Why"\n[benchmarks]\ntest_renamed = {{ was = "test_k", up_to = "{}" }}'
    branch.write("gpuperf-allowances/a.toml", terms.format("10%"))
    assert judged(branch.run().counts(failed=1).only) == LOST
    branch.write("gpuperf-allowances/a.toml", terms.format("40%"))
    assert judged(branch.run("--gpuperf-strict").counts(passed=1).only) == ("slower", "allowed")


@pytest.mark.parametrize("name", ["GITHUB_SHA", "CI_COMMIT_SHA", "BUILDKITE_COMMIT", "GIT_COMMIT", "GPUPERF_COMMIT"])
def test_a_run_names_its_commit(project, scripted, monkeypatch, name):
    monkeypatch.setenv(name, SHA)
    assert project.one("gpuperf(work)").run().run["commit"] == SHA
    head = project.commit()
    assert project.run().run["commit"] == head


def test_a_word_is_no_commit(project, scripted, monkeypatch):
    monkeypatch.setenv("BUILDKITE_COMMIT", "HEAD")
    assert project.one("gpuperf(work)").run().run["commit"] is None
    project.run("--gpuperf-commit=main").refused("bad commit 'main'", "hexadecimal")


def test_with_no_git_a_history_gives_its_newest_baselines(repo, cli, tmp_path):
    repo.commit()
    repo.run()
    cli("record", repo.run_file, f"--history={tmp_path / 'history'}")
    shutil.rmtree(repo.path / ".git")
    repo.write("kernel.py", kernel("1.5"))
    outcome = repo.run(f"--gpuperf-baselines={tmp_path / 'history'}", f"--gpuperf-commit={SHA}").counts(failed=1)
    assert outcome.only["verdict"] == "slower"
