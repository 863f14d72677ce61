"""An installed distribution that changes is named, and only a race against the old environment can convict it."""

import importlib.metadata
import json
import shutil
import sysconfig
import venv
from pathlib import Path

import pytest

from pytest_gpuperf.provenance.distributions import Distributions
from tests.lab.conftest import judged, kernel
from tests.project import CHECKOUT, git


def install(folder, version, ms, name="fast-dep", module="dep"):
    for stale in folder.glob(f"{name.replace('-', '_')}-*"):
        shutil.rmtree(stale)
    (info := folder / f"{name.replace('-', '_')}-{version}.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    (info / "RECORD").write_text(f"{module}.py,,\n")
    (folder / f"{module}.py").write_text(f"MS = {ms}\n")


@pytest.fixture
def site(repo, tmp_path, monkeypatch):
    """Where version 1 is installed, with which the baseline was recorded."""
    install(folder := tmp_path / "site-packages", 1, 1)
    monkeypatch.setenv("PYTHONPATH", str(folder), prepend=":")
    repo.write("kernel.py", kernel("dep.MS", "import dep"))
    repo.commit()
    repo.record(fresh=True)
    repo.commit()
    return folder


@pytest.mark.long
def test_a_slower_one_is_named_everywhere_and_never_cleared(repo, site, cli, tmp_path):
    assert repo.baseline.read_text().count('"fast-dep": "1"') == 1
    repo.run(fresh=True)
    cli("record", repo.run_file, f"--history={tmp_path}/h")
    install(site, 2, 1.2)
    repo.commit()
    outcome = repo.run(f"--gpuperf-markdown={tmp_path}/run.md", fresh=True).says("race_python")
    assert (outcome.code, "fast-dep 1 -> 2" in outcome.only["detail"]) == (1, True)
    assert "fast-dep 1 -&gt; 2" in (tmp_path / "run.md").read_text().partition("<details>")[0]
    cli("record", repo.run_file, f"--history={tmp_path}/h")
    cli("report", f"--history={tmp_path}/h", f"--html={tmp_path}/trends.html")
    assert r"fast-dep 1 -\u003e 2" in (tmp_path / "trends.html").read_text()


@pytest.mark.long
def test_a_harmless_upgrade_passes_and_the_projects_own_regression_is_still_caught(repo, site):
    install(site, 2, 1)
    assert repo.run(fresh=True).says("fast-dep 1 -> 2").only["verdict"] == "unchanged"
    repo.write("kernel.py", kernel("1.15 * dep.MS", "import dep"))
    assert judged(repo.run(fresh=True).only) == ("slower", "race")


@pytest.mark.long
def test_race_python_races_an_environment_without_this_plugin_or_pytest(repo, site, tmp_path):
    venv.create(tmp_path / "old", symlinks=True)
    (old,) = tmp_path.glob("old/lib/*/site-packages")
    ours = Path(sysconfig.get_path("purelib"))
    for name in ("torch", "typing_extensions"):
        for top in {file.parts[0] for file in importlib.metadata.files(name)} - {"..", "__pycache__"}:
            (old / top).symlink_to(ours / top)
    (old / "tests").symlink_to(CHECKOUT / "tests")
    install(old, 1, 1)
    install(site, 2, 0.8)
    # One pair is enough to show whose version each side ran, and each of these has to import torch.
    args = ("--gpuperf-against=HEAD", f"--gpuperf-race-python={tmp_path}/old/bin/python", "--gpuperf-tolerance=30%")
    row = repo.run(*args, fresh=True).says("fast-dep 1 -> 2").only
    assert (row["reason"], row["ratio"]) == ("race", pytest.approx(0.8, abs=0.02))


def test_a_race_python_that_is_not_there(recorded):
    recorded.run("--gpuperf-race-python=/nowhere/python").refused("is not a program")
    recorded.run("--gpuperf-race-python=env/python", "--gpuperf-confirm=race").says("have build_command make it")


def test_a_distribution_is_found_by_its_module(tmp_path, monkeypatch):
    install(tmp_path / "site-packages", "3.1+git1", 1, "pytorch-triton", "vendored_triton")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    assert Distributions().of_module("vendored_triton") == ("pytorch-triton", "3.1+git1")


def install_editable(folder, source, name, version):
    """As setuptools does, with a module of its own that is loaded at startup."""
    install(folder, version, 1, name, f"__editable___{name}")
    origin = {"url": source.as_uri(), "dir_info": {"editable": True}}
    (folder / f"{name}-{version}.dist-info/direct_url.json").write_text(json.dumps(origin))


@pytest.mark.parametrize("in_git", [False, True])
def test_an_editable_dependency_counts_by_its_content_and_the_project_not_at_all(repo, tmp_path, monkeypatch, in_git):
    install_editable(site := tmp_path / "site-packages", tmp_path / "dep", "dep", 1)
    install_editable(site, repo.path, "own", 1)
    (source := tmp_path / "dep/src").mkdir(parents=True)
    (source / "dep.py").touch()
    if in_git:
        git(source.parent, "init", "-q")
    for folder in (site, source):
        monkeypatch.syspath_prepend(folder)
    repo.write("kernel.py", kernel("1", "import dep, __editable___own"))
    repo.commit()
    found = repo.record().only["distributions"]
    assert found["dep"].startswith("1+") and "own" not in found
    (source / "run.log").write_text("Output.")
    assert "dep 1" not in repo.run().text
    (source / "not_loaded.py").touch()
    repo.write("kernel.py", kernel("1"))
    repo.run().says(f"dep {found['dep']} -> 1+")


def test_code_from_a_path_or_a_local_build_counts_by_its_content(repo, tmp_path, monkeypatch):
    install(site := tmp_path / "site-packages", 1, 1)
    (site / "fast_dep-1.dist-info/direct_url.json").write_text('{"url": "file:///build/fast_dep.whl"}')
    (sibling := tmp_path / "sibling").mkdir()
    (sibling / "stray.py").touch()
    for folder in (site, sibling):
        monkeypatch.syspath_prepend(folder)
    repo.write("kernel.py", kernel("1", "import dep, stray"))
    found = repo.record().only["distributions"]
    assert " -> " not in str(repo.run().only["notes"])
    (sibling / "stray.py").write_text("# Edited.")
    (site / "fast_dep-1.dist-info/RECORD").write_text("dep.py,sha256=other,7\n")
    repo.run().says(f"fast-dep {found['fast-dep']} -> 1+", f"module:stray {found['module:stray']} -> ")


def test_a_slowdown_that_comes_with_a_flag_or_a_variable_fails_and_names_it(repo, monkeypatch):
    repo.write("kernel.py", kernel("float(os.environ.get('ATEN_MS', 1))", "import torch"))
    repo.commit()
    repo.record()
    monkeypatch.setenv("ATEN_MS", "1.15")
    monkeypatch.setattr("torch.backends.cudnn.benchmark", True)
    assert repo.run().says("ATEN_MS (none) -> 1.15", "cudnn.benchmark False -> True").code == 1
