"""Built exports are kept between runs, and no build outlives its run."""

import shutil
import signal
import sys

import psutil
import pytest

from tests import forked
from tests.lab.conftest import LEVEL, judged, kernel, leftovers
from tests.lab.test_breakdowns import wait_for
from tests.project import PLUGINS

RACE = ("--gpuperf-against=HEAD", "--gpuperf-confirm=race")


@pytest.fixture
def builds(repo, tmp_path, monkeypatch):
    """Races a project whose kernel is built, and returns how many builds that took."""
    (log := tmp_path / "builds").touch()
    monkeypatch.setenv("GPUPERF_BUILD_COMMAND", f"cat kernel.cu > kernel.py; echo $OPT >> {log}")
    repo.write(".gitignore", "kernel.py")
    shutil.copy(repo.path / "kernel.py", repo.path / "kernel.cu")
    repo.commit()

    def race():
        log.write_text("")
        assert judged(repo.run(*RACE).only) == LEVEL
        return log.read_text().count("\n")

    return race


@pytest.mark.long
def test_a_build_is_kept_for_the_same_commit_command_and_compiler_flags(repo, builds, monkeypatch):
    assert [builds(), builds()] == [1, 0]
    shutil.copy(repo.write("kernel.cu", kernel("2")), repo.path / "kernel.py")
    repo.commit()
    assert builds() == 1
    monkeypatch.setenv("CFLAGS", "-O0")
    assert builds() == 1
    monkeypatch.setenv("OPT", "3")
    assert builds() == 1


def test_a_kept_build_has_nothing_that_tests_did_to_it(repo, builds, tmp_path):
    builds()
    (built,) = tmp_path.glob("cache/pytest-gpuperf/builds/*/tree/*/kernel.py")
    built.with_name("left-by-a-test").touch()
    assert builds() == 0
    assert not built.with_name("left-by-a-test").exists()
    built.write_text(kernel("3"))
    assert builds() == 1


def test_kept_builds_stay_under_their_size(builds, monkeypatch):
    monkeypatch.setattr("pytest_gpuperf.lab.builds.MAX_BYTES", 10)
    assert [builds(), builds()] == [1, 1]


def test_a_killed_run_leaves_no_build_running(repo, tmp_path):
    repo.commit()
    pid = tmp_path / "pid"
    build = f"--gpuperf-build-command=sleep 600 & echo $! > {pid}.tmp; mv {pid}.tmp {pid}; wait"
    run = forked.pytest([*PLUGINS, *RACE, build], tmp_path / "log")
    wait_for(pid.exists)
    sleeper = psutil.Process(int(pid.read_text()))
    psutil.Process(run.pid).send_signal(signal.SIGKILL)
    run.wait()
    wait_for(lambda: not leftovers())
    assert not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE


def test_the_old_commit_is_never_built_from_live_code(repo, tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    (site / "sitecustomize.py").write_text(f"import sys; sys.path.append({str(repo.path / 'src')!r})")  # As pip -e.
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    repo.write("generate.py", f"from config import MS\nopen('kernel.py', 'w').write({kernel('%s')!r} % MS)")
    repo.write("src/config.py", "MS = 1")
    repo.write(".gitignore", "kernel.py")
    repo.commit()
    repo.write("src/config.py", "MS = 0.8")
    repo.write("kernel.py", kernel("0.8"))
    outcome = repo.run(*RACE, f"--gpuperf-build-command={sys.executable} generate.py", "--gpuperf-tolerance=30%")
    assert outcome.only["ratio"] == pytest.approx(0.8, abs=0.02)
