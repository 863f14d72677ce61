"""Helpers and builds write only where they may, however they go about it."""

import os
import socket
import subprocess
import sys
import textwrap

import pytest

from pytest_gpuperf.lab import sandbox
from pytest_gpuperf.lab.data import Shown
from tests.lab.conftest import CONFTEST, LEVEL, judged, kernel, touch

needs_namespaces = pytest.mark.skipif(
    subprocess.run("unshare -Urm true", shell=True, capture_output=True).returncode != 0, reason="no user namespaces"
)

ATTEMPTS = """
import contextlib, multiprocessing, os, subprocess, sys
sys.path.append(os.path.dirname(sys.argv[1]))
import sandbox
sandbox._LANDLOCK_WITH_TRUNCATE = int(sys.argv[2])
cover = sandbox.Cover([os.getcwd()], [], "own/store") if sys.argv[3] else None
sandbox.confine(["own", *sandbox.of_the_system()], cover)
os.symlink("../mine/file", "own/link")
for attempt in (
    lambda: open("mine/file", "a").write("old"),
    lambda: open("own/link", "w"),
    lambda: open("mine/new", "w"),
    lambda: os.truncate("mine/file", 0),
    lambda: os.open("mine/file", os.O_RDONLY | os.O_TRUNC),
    lambda: os.remove("mine/file"),
    lambda: os.rename("mine", "own/taken"),
    lambda: os.link("mine/file", "own/hard"),
    lambda: open(f"/proc/self/root{os.getcwd()}/mine/file", "w"),
    lambda: subprocess.run("echo old > mine/file; rm -rf mine", shell=True),
):
    with contextlib.suppress(OSError):
        attempt()
os.mkdir("own/tmp"); open("own/tmp/kernel", "w"); os.replace("own/tmp/kernel", "own/kernel")  # As Triton does.
open(f"/proc/self/task/{os.getpid()}/comm", "w").write("cuda")
open(os.devnull, "w"); multiprocessing.Lock()
"""


@pytest.mark.parametrize(
    ("least_landlock", "cover"),
    [
        pytest.param(3, "", id="landlock"),
        pytest.param(1000, "", id="namespace", marks=needs_namespaces),
        pytest.param(3, "yes", id="covered", marks=needs_namespaces),
    ],
)
def test_nothing_is_written_outside(tmp_path, least_landlock, cover):
    for name in ("own", "own/store", "mine"):
        (tmp_path / name).mkdir()
    (tmp_path / "mine/file").write_text("mine")
    command = [sys.executable, "-BIS", "-c", ATTEMPTS]
    subprocess.run([*command, sandbox.__file__, str(least_landlock), cover], cwd=tmp_path, check=True)
    assert {path.name: path.read_text() for path in (tmp_path / "mine").iterdir()} == {"file": "mine"}
    assert sorted(path.name for path in (tmp_path / "own").iterdir()) == ["kernel", "link", "store", "tmp"]


@pytest.mark.parametrize("path", ["large", "{live}/large"], ids=["linked", "absolute"])
def test_the_old_side_cannot_save_over_a_checkpoint(repo, monkeypatch, path):
    monkeypatch.setattr("pytest_gpuperf.lab.data.MAX_COPIED_BYTES", 1)
    repo.write(".gitignore", "large")
    large = repo.write("large", "mine")
    repo.write("kernel.py", kernel("1", f"import torch; torch.save(0, {path.format(live=repo.path)!r})"))
    repo.commit()
    repo.write("kernel.py", kernel("1", "open('large').read()"))
    repo.run("--gpuperf-against=HEAD").says("RuntimeError at kernel.py:3", "race_writable")
    assert large.read_text() == "mine"


def test_a_build_cannot_either(recorded):
    mine = recorded.write("mine", "mine")
    recorded.run("--gpuperf-against=HEAD", f"--gpuperf-build-command=rm {mine}").says("build_command exited with 1")
    assert mine.read_text() == "mine"


def test_a_test_that_writes_into_its_project_writes_once_and_is_still_raced(repo):
    repo.write(".gitignore", "out")
    repo.write("out/log", "")
    writes = "os.makedirs('out', exist_ok=True); open(os.path.dirname(__file__) + '/out/log', 'a').write('ran ')"
    repo.write("kernel.py", kernel("1", writes))
    repo.commit()
    repo.write("kernel.py", kernel("1.3", writes))
    assert judged(repo.run("--gpuperf-against=HEAD").only) == ("slower", "race")
    assert (repo.path / "out/log").read_text() == "ran "


@pytest.fixture
def home(repo, tmp_path_factory, monkeypatch):
    """Its name would end an option of a mount."""
    folder = tmp_path_factory.mktemp("home") / "a, b:c"
    folder.mkdir()
    (folder / "log").write_text("mine ")
    monkeypatch.setenv("HOME", str(folder))
    return folder


@needs_namespaces
@pytest.mark.parametrize(
    "writes",
    [
        "open(log, 'a').write('ran '); assert open(log).read().endswith('ran ran ') or os.getpid() == {pid}",
        "import torch; torch.save(0, log + '.pt'); open(log, 'a').write('ran ')",
        "import subprocess; subprocess.run('printf \"ran \" >> ~/log', shell=True, check=True)",
    ],
    ids=["python", "native", "child"],
)
def test_a_test_that_writes_to_the_home_folder_writes_once_and_is_still_raced(repo, home, writes):
    writes = "log = os.path.expanduser('~/log'); " + writes.format(pid=os.getpid())
    repo.write("kernel.py", kernel("1", writes))
    repo.commit()
    repo.write("kernel.py", kernel("1.3", writes))
    assert judged(repo.run("--gpuperf-against=HEAD").only) == ("slower", "race")
    assert (home / "log").read_text() == "mine ran "


@needs_namespaces
def test_old_code_that_removes_a_temporary_file_is_raced_and_the_file_stays(repo, home):
    repo.write("kernel.py", kernel("1", f"os.remove({str(home / 'log')!r})"))
    repo.commit()
    repo.write("kernel.py", kernel("1.3"))
    assert judged(repo.run("--gpuperf-against=HEAD").only) == ("slower", "race")
    assert (home / "log").read_text() == "mine "


@needs_namespaces
def test_a_conftest_that_writes_there_is_raced_too(repo, home):
    repo.write(
        "conftest.py", textwrap.dedent(CONFTEST) + "\nimport os; open(os.path.expanduser('~/log'), 'a').write('ran ')"
    )
    repo.commit()
    repo.write("kernel.py", kernel("1.3"))
    assert judged(repo.run("--gpuperf-against=HEAD").only) == ("slower", "race")
    assert (home / "log").read_text() == "mine ran "


@needs_namespaces
def test_both_sides_are_covered_or_neither_and_only_for_a_test_that_can_run_so(repo, home):
    source = """
        import os, socket
        from tests.scripted import work
        def dearer_if_covered(): work(1 + ("changes-" in open("/proc/self/mounts").read()), jitter=0.01)
        def test_first(gpuperf): gpuperf(dearer_if_covered)
        def test_writes(gpuperf):
            {}
            gpuperf(dearer_if_covered)
        def test_connects(gpuperf, monkeypatch):
            monkeypatch.chdir(os.path.expanduser("~"))
            socket.socket(socket.AF_UNIX).connect("socket")
            gpuperf(work, {}, jitter=0.01)
    """
    repo.tests(source.format("pass", 1)).commit()
    repo.tests(source.format("open(os.path.expanduser('~/log'), 'a')", 1.3))
    with socket.socket(socket.AF_UNIX) as server, pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        server.bind("socket")
        server.listen(99)
        patch.undo()
        verdicts = repo.run("--gpuperf-against=HEAD").verdicts
    assert verdicts == {"test_first": "unchanged", "test_writes": "unchanged", "test_connects": "slower"}


def test_with_no_namespaces_a_test_that_writes_elsewhere_is_told_why_it_has_no_race(repo, home, monkeypatch):
    monkeypatch.setattr(sandbox, "is_offered", lambda with_cover=False: not with_cover)
    repo.write("kernel.py", kernel("1", "open(os.path.expanduser('~/log'), 'a').write('ran ')"))
    repo.commit()
    touch(repo)
    repo.run("--gpuperf-against=HEAD").says("Error", "at kernel.py:3", "race_writable")
    assert (home / "log").read_text() == "mine ran "


def test_with_no_sandbox_there_is_no_race_unless_asked(recorded, monkeypatch):
    monkeypatch.setattr(sandbox, "is_offered", lambda: False)
    touch(recorded)
    assert judged(recorded.run("--gpuperf-against=HEAD").says("race_writable=/").only)[1] == "not-confirmed"
    assert judged(recorded.run("--gpuperf-against=HEAD", "--gpuperf-race-writable=/").only) == LEVEL


def test_the_test_run_does_not_follow_a_link_that_the_old_side_made(tmp_path):
    live, export = tmp_path / "live", tmp_path / "export"
    (live / "data").mkdir(parents=True)
    (live / "data/file").write_text("mine")
    shown = Shown(live, export)
    shown.add(["data/file"])
    (export / "data").rename(export / "aside")
    (export / "data").symlink_to(live / "data")
    shown.remove()
    assert (live / "data/file").read_text() == "mine"
