"""A race in which both sides ran the same code would excuse every regression. Each of these is 15% slower."""

import shutil
import site
import subprocess
import sys

import pytest

from pytest_gpuperf.errors import NoRace
from pytest_gpuperf.lab.guards import Guards
from pytest_gpuperf.provenance.copies import Copies
from pytest_gpuperf.provenance.repo import Repo
from tests.lab.conftest import LOST, TEST, judged, kernel

PYPROJECT = """
    [build-system]
    requires = ["hatchling"]
    build-backend = "hatchling.build"
    [project]
    name = "fastops"
    version = "1"
"""


def fails_closed(outcome, *phrases):
    assert judged(outcome.counts(failed=1).says(*phrases).only) == ("slower", "remeasure")


@pytest.fixture
def package(repo):
    repo.write("pyproject.toml", PYPROJECT)
    repo.write("src/fastops/__init__.py", kernel())
    repo.write("test_k.py", TEST.format(module="fastops"))
    return repo


def install(project, target, *options):
    shutil.rmtree(target, ignore_errors=True)
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        target,
    ]
    done = subprocess.run([*pip, *options, project.path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    (target / "sitecustomize.py").write_text(f"import site; site.addsitedir({str(target)!r})")


@pytest.mark.parametrize("finder", [False, True], ids=["path file", "import hook"])
def test_an_editable_install_is_redirected(package, tmp_path, monkeypatch, finder):
    if finder:
        package.write("pyproject.toml", PYPROJECT + "    [tool.hatch.build.targets.wheel]\n    dev-mode-exact = true\n")
    install(package, tmp_path / "site-packages", "-e")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"), prepend=":")
    package.commit()
    monkeypatch.setattr(sys, "meta_path", sys.meta_path[:])
    site.addsitedir(str(tmp_path / "site-packages"))
    package.record()
    package.write("src/fastops/__init__.py", kernel("1.15"))
    assert judged(package.run().only) == LOST


@pytest.mark.long
def test_a_plain_install_is_raced_only_if_it_is_of_these_very_files(package, tmp_path, monkeypatch):
    install(package, tmp_path / "site-packages")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"), prepend=":")
    package.commit()
    package.record(fresh=True)
    package.write("src/fastops/__init__.py", kernel("1.15"))
    shutil.copy(package.path / "src/fastops/__init__.py", tmp_path / "site-packages/fastops")
    assert judged(package.run(fresh=True).only) == LOST
    package.write("src/fastops/__init__.py", kernel("1.0"))
    fails_closed(package.run(fresh=True), "installed copy", "pip install -e")


def test_a_compiled_module_is_known_by_the_projects_name(package, tmp_path):
    package.write("pyproject.toml", '[project]\ndynamic = ["version"]\nname = "fast-ops"')
    package.commit()
    info = tmp_path / "site-packages/fast_ops-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: fast-ops\nVersion: 1\n")
    (info / "RECORD").write_text("_kernels.so,,\n")
    (binary := info.with_name("_kernels.so")).touch()
    with pytest.raises(NoRace, match="is an installed copy"):
        Guards(repo := Repo(package.path), [str(info.parent)], Copies(repo)).check_installed([str(binary)])


@pytest.mark.parametrize("ignored", [False, True], ids=["untracked", "ignored"])
def test_a_kernel_that_git_does_not_hold(repo, ignored):
    (repo.path / "kernel.py").unlink()
    repo.write(".gitignore", "kernel.py\n" * ignored)
    repo.commit()
    repo.write("kernel.py", kernel())
    repo.record()
    repo.write("kernel.py", kernel("1.15"))
    fails_closed(repo.run(), "build_command would race" if ignored else "git does not track kernel.py")


def test_a_changed_test_body_is_raced_against_the_old_body(recorded):
    recorded.write(
        "test_k.py", "import kernel\ndef test_k(gpuperf): gpuperf(lambda: (kernel.run(), kernel.work(0.15)))\n"
    )
    assert judged(recorded.run("--gpuperf-work-tolerance=50%").only) == LOST


def compiled(ms, cache):
    """Like torch's extension loader, it builds once under a fixed name and loads whatever is there."""
    return f"""
        import os, pathlib, runpy
        built = pathlib.Path({cache}, "ext.py")
        if not built.exists():
            built.parent.mkdir(parents=True, exist_ok=True)
            built.write_text({kernel(ms)!r})
        run = runpy.run_path(str(built))["run"]
    """


@pytest.mark.parametrize("known", [True, False], ids=["torch's cache", "a cache of its own"])
def test_a_shared_compile_cache(repo, tmp_path, monkeypatch, known):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "cache"))
    cache = "os.environ['TORCH_EXTENSIONS_DIR']" if known else repr(str(tmp_path / "cache"))
    repo.write("kernel.py", compiled("1", cache))
    repo.commit()
    repo.record()
    shutil.rmtree(tmp_path / "cache")
    repo.write("kernel.py", compiled("1.15", cache))
    if known:
        assert judged(repo.run().only) == LOST
    else:
        fails_closed(repo.run(), "both sides loaded", "race_caches")


def test_race_caches_gives_each_side_its_own(repo, tmp_path, monkeypatch):
    monkeypatch.setenv("MY_CACHE", str(tmp_path / "cache"))
    repo.write("kernel.py", compiled("1", "os.environ['MY_CACHE']"))
    repo.commit()
    repo.write("kernel.py", compiled("1.15", "os.environ['MY_CACHE']"))
    assert judged(repo.run("--gpuperf-against=HEAD", "--gpuperf-race-caches=OTHER, MY_CACHE").only) == LOST
    repo.run("--gpuperf-race-caches=~/.cache").refused("names of environment variables")


TUNED = """
import json, os, torch
from tests.scripted import work
if {always} or not os.path.exists({path!r}):
    with open({path!r}, "w") as file: json.dump({tuned}, file)
ms = json.load(open({path!r})) * {more}
def run(): return work(ms, jitter=0.01), torch.ones(int(ms * 1e5)).sum()
"""


@pytest.fixture
def tuned(repo, tmp_path):
    """Commits a kernel that keeps its speed in a file outside the project, and returns what changes it."""

    def write(tuned=1, more=1, always=False):
        repo.write("kernel.py", TUNED.format(path=str(tmp_path / "tuned.json"), tuned=tuned, more=more, always=always))
        return repo

    write().commit()
    return write


@pytest.mark.parametrize("mode", ["run", "count"])
def test_an_old_side_that_reads_the_new_codes_cache_clears_nothing(tuned, mode):
    outcome = getattr(tuned(tuned=1.15), mode)("--gpuperf-against=HEAD")
    assert outcome.says("tuned.json, which this run wrote").only["verdict"] == "inconclusive"


def test_it_still_shows_a_slowdown_in_the_code(tuned):
    assert judged(tuned(more=1.15).run("--gpuperf-against=HEAD").only) == LOST


def test_a_file_that_each_side_writes_anew_is_its_own(tuned):
    tuned(always=True).commit()
    assert tuned(always=True, more=1.0).run("--gpuperf-against=HEAD").only["verdict"] == "unchanged"


def test_an_absolute_path_into_the_live_tree(repo):
    repo.write("real.py", kernel())
    repo.write("kernel.py", f"import runpy\nrun = runpy.run_path({str(repo.path / 'real.py')!r})['run']\n")
    repo.commit()
    repo.record()
    repo.write("real.py", kernel("1.15"))
    fails_closed(repo.run(), "loaded real.py from the live tree")


def test_build_command_builds_the_old_side(repo, tmp_path):
    (repo.path / "kernel.py").rename(repo.path / "kernel.cu")
    repo.write(".gitignore", "kernel.py\n")
    shutil.copy(repo.path / "kernel.cu", repo.path / "kernel.py")
    repo.commit()
    repo.record()
    shutil.copy(repo.write("kernel.cu", kernel("1.15")), repo.path / "kernel.py")
    fails_closed(repo.run(), "so set build_command")
    fails_closed(repo.run("--gpuperf-build-command=echo no nvcc; false"), "build_command exited with 1")
    assert "no nvcc" in "".join(log.read_text() for log in tmp_path.glob("cache/pytest-gpuperf/logs/*"))
    assert judged(repo.run("--gpuperf-build-command=cp kernel.cu kernel.py").only) == LOST


def test_a_slowdown_switched_on_by_a_variable(repo, monkeypatch):
    repo.write("kernel.py", kernel("2 if os.environ.get('DEBUG_KERNELS') else 1"))
    repo.commit()
    repo.record()
    monkeypatch.setenv("DEBUG_KERNELS", "1")
    assert repo.run().counts(failed=1).says("outside git").only["verdict"] == "slower"


def test_another_torch_does_not_stop_a_race_from_catching_the_projects_own_regression(recorded):
    recorded.baseline.write_text(recorded.baseline.read_text().replace('"torch": "', '"torch": "0.'))
    recorded.write("kernel.py", kernel("1.15"))
    assert judged(recorded.run().says("raced against").only) == LOST
