"""Races in helper processes. Each process runs on scripted time, so no verdict depends on the machine."""

import os
import tempfile
from pathlib import Path

import pytest

from pytest_gpuperf.gate import race
from pytest_gpuperf.session.changes import Changes
from tests import forked

CONFTEST = """
    import contextlib
    from tests import scripted

    stack = contextlib.ExitStack()
    def pytest_configure(): stack.enter_context(scripted.installed())
    def pytest_unconfigure(): stack.close()
"""
TEST = "import {module} as kernel\ndef test_k(gpuperf): gpuperf(kernel.run)\n"
LOST, LEVEL = ("slower", "race"), ("unchanged", "race")


def judged(row):
    return row["verdict"], row["reason"]


def kernel(ms="1", before=""):
    """Jittery enough that stored numbers cannot clear it, or convict it of 15%."""
    return f"import os\nfrom tests.scripted import work\n{before}\ndef run(): work({ms}, jitter=0.01)\n"


def touch(repo, name="kernel.py"):
    """An edit that changes no timing, after which stored numbers leave a race to be held."""
    (path := repo.path / name).write_text(path.read_text() + "\n# A comment.\n")


def leftovers():
    """Scratch folders and processes of this test's races."""
    scratch = tempfile.gettempdir()
    found = [path.name for path in Path(scratch).glob("gpuperf-race-*")]
    for pid in filter(str.isdigit, os.listdir("/proc") if os.path.isdir("/proc") else ()):
        try:
            if os.readlink(f"/proc/{pid}/fd/2").startswith(f"{scratch}/gpuperf-race-"):
                found.append(pid)
        except OSError:
            continue
    return found + forked.running()


def with_one_pair(monkeypatch):
    """Scripted processes have no bias, so one pair will do, and takes a quarter of the time."""
    monkeypatch.setattr(race, "ON_HOST", race.Plan(1, 1, 2, 8))


@pytest.fixture
def repo(project, tmp_path, monkeypatch, request):
    """One benchmark of `kernel.py`, not yet committed. Helpers may leave word in `tmp_path`."""
    if not getattr(request.module, "ALL_PAIRS", False):
        with_one_pair(monkeypatch)
    monkeypatch.setenv("GPUPERF_RACE_WRITABLE", str(tmp_path))
    project.write("conftest.py", CONFTEST)
    project.write("kernel.py", kernel())
    project.write("test_k.py", TEST.format(module="kernel"))
    yield project
    assert leftovers() == []


@pytest.fixture
def recorded(repo):
    repo.commit()
    repo.record()
    repo.commit("record")
    touch(repo)
    return repo


@pytest.fixture
def same(repo, monkeypatch):
    """Runs the one benchmark, and returns whether the gate is told that its files, and the whole tree, are the same."""
    found, of = [], Changes.of
    monkeypatch.setattr(Changes, "of", lambda *args: found.append(of(*args)) or found[-1])

    def run(*args):
        repo.run("--gpuperf-confirm=off", *args)
        return found[-1].same_files, found[-1].same_tree

    return run
