"""The baseline's commit and main are found in a clone that lacks them, and files are compared where there is no git."""

import json
import shutil

import pytest

from tests.lab.conftest import kernel
from tests.project import git


@pytest.fixture
def clone(repo, tmp_path, monkeypatch):
    """Clones the project as a runner would, and moves there."""

    def make(*flags):
        git(tmp_path, "clone", "-q", *flags, repo.path.as_uri(), "clone")
        monkeypatch.chdir(tmp_path / "clone")
        return tmp_path / "clone"

    return make


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("recorded", ["clean", "dirty", "squashed"])
def test_a_shallow_clone_races_what_it_fetches_and_is_left_as_it_was(repo, clone, recorded, monkeypatch):
    monkeypatch.setattr("pytest_gpuperf.provenance.repo.DEPTHS", (2, 100))
    repo.write("kernel.py", kernel("1" if recorded == "clean" else "2"))
    wanted = repo.commit()
    repo.write("kernel.py", kernel("1"))
    if recorded == "squashed":
        repo.commit("On a branch")
    repo.record()
    if recorded == "squashed":
        repo.git("reset", "-q", "--soft", "HEAD~")
        repo.git("reflog", "expire", "--expire=now", "--all")
        repo.git("prune")
    arrived = repo.commit("Record")
    for ms in ("1.05", "1.1", "1.15"):
        repo.write("kernel.py", kernel(ms))
        repo.commit()
    before = contents((folder := clone("--depth=1")) / ".git")
    outcome = repo.run().says(f"raced against {(wanted if recorded == 'clean' else arrived)[:7]}")
    assert (outcome.code, outcome.only["verdict"]) == (1, "slower")
    assert contents(folder / ".git") == before


def test_a_fetch_is_made_only_for_a_race_and_its_failure_shows_no_password(recorded, clone, tmp_path):
    recorded.git("checkout", "kernel.py")
    recorded.write("unused.py", "")
    recorded.commit()
    folder = clone("--depth=1")
    (ssh := tmp_path / "ssh").write_text(f'#!/bin/sh\ntouch {tmp_path}/asked; echo "$@ is closed" >&2; exit 1\n')
    ssh.chmod(0o755)
    git(folder, "config", "core.sshCommand", str(ssh))
    git(folder, "remote", "set-url", "origin", "ssh://me:hunter2@example.invalid/project")
    assert recorded.run().only["verdict"] == "unchanged"
    assert not (tmp_path / "asked").exists()
    (folder / "kernel.py").write_text(kernel("1.15"))
    outcome = recorded.run().says("is closed", "fetch-depth: 0")
    assert outcome.only["verdict"] != "unchanged"
    assert "hunter2" not in outcome.text + json.dumps(outcome.run)


@pytest.mark.parametrize("flag", ["--single-branch", "--depth=1"])
@pytest.mark.long
def test_a_clone_without_main_does_not_take_its_allowance(repo, clone, cli, flag):
    repo.commit()
    repo.record()
    repo.commit()
    repo.write("kernel.py", kernel("1.1"))
    cli("allow", "-k", "test_k", "--up-to=100%", "--reason=fp32")
    repo.commit()
    repo.git("checkout", "-qb", "rider")
    repo.write("kernel.py", kernel("1.75"))
    repo.commit()
    clone(flag)
    assert repo.run().says("main is already").code == 1


@pytest.mark.parametrize("recorded_in", ["git", "copy"])
def test_a_copy_without_git_knows_whether_what_was_read_has_changed(repo, same, recorded_in, tmp_path):
    repo.write("kernel.py", kernel("1", "import ops, open_data"))
    repo.write("open_data.py", "open('data').read()")
    repo.write("ops/__init__.py", f"from . import {', '.join(f'op{n}' for n in range(10))}")
    for name in ("data", *(f"ops/op{n}.py" for n in range(10))):
        repo.write(name, "")
    repo.write(".gitignore", "data")
    repo.commit()
    places = (repo.path / ".git", tmp_path / "git")
    if recorded_in == "copy":
        shutil.move(*places)
    repo.record()
    shutil.move(*(places if recorded_in == "git" else reversed(places)))
    assert same()[0]
    repo.write("unused.py", "")
    assert same() == (True, False)
    repo.write("ops/op3.py", "# Edited.")
    assert same() == (False, False)


def test_a_large_untracked_file_is_not_read(recorded):
    with open(path := recorded.path / "model.safetensors", "wb") as file:
        file.truncate(2**40)  # Sparse. Hashing it would take an hour.
    try:
        assert recorded.run().only["verdict"] == "unchanged"
    finally:
        path.unlink()
