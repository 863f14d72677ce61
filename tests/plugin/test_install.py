"""The package as users get it."""

import re
import shutil
import subprocess
import sys

import pytest
from packaging.requirements import Requirement

from tests.project import CHECKOUT, git

BENCHMARK = """
    import time, pytest_gpuperf
    def test_nap(gpuperf):
        assert pytest_gpuperf.__file__.startswith({site!r})
        gpuperf(time.sleep, {seconds})
"""


def copy_checkout(target, *names):
    shutil.copytree(
        CHECKOUT / "pytest_gpuperf", target / "pytest_gpuperf", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in names:
        shutil.copy(CHECKOUT / name, target)


def pip(*args):
    done = subprocess.run(
        [sys.executable, "-m", "pip", *map(str, args), "--no-deps", "--no-build-isolation", "--no-index"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.long
def test_a_new_project_records_passes_and_fails(project, tmp_path, monkeypatch):
    source, site = tmp_path / "source", tmp_path / "site"
    copy_checkout(source, "pyproject.toml", "README.md", "LICENSE")
    for args in (["init"], ["add", "-A"], ["commit", "-m", "release"]):
        git(source, *args)
    pip("wheel", f"git+{source.as_uri()}", "-w", tmp_path)
    pip("install", "--target", site, *tmp_path.glob("*.whl"))
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD")

    def run(seconds, flag):
        project.write("test_nap.py", BENCHMARK.format(site=str(site), seconds=seconds))
        return project.pytester.runpytest_subprocess(flag, "--gpuperf-device=cpu", "--gpuperf-tolerance=50%")

    run(0.02, "--gpuperf-update").assert_outcomes(passed=1)
    run(0.02, "--gpuperf").stdout.fnmatch_lines(["1 of 1 judged: 1 unchanged"])
    failed = run(0.06, "--gpuperf").stdout
    failed.fnmatch_lines(["*slower: * ms -> * ms*", "*1 failed*"])
    failed.no_fnmatch_line("*traceback entries are hidden*")

    project.write("pytest.ini", "[pytest]\nfilterwarnings = error")
    good, _ = project.commit(), project.commit()
    bisect = project.pytester.run(sys.executable, "-m", "pytest_gpuperf", "bisect", "-k", "typo", good)
    bisect.stderr.fnmatch_lines(["*matches no benchmark; choose from test_nap"])


@pytest.mark.parametrize("build", ["2.6.0a0+git1234567", "2.6.0a0+ecf3bae40a.nv25.1", "2.6.0+rocm6.2.4"])
def test_a_vendor_build_of_torch_meets_the_requirement(build):
    """Otherwise pip would replace it with PyPI's. As pip does for what is installed, this allows pre-releases."""
    [torch] = re.findall(r'^ +"(torch\b[^"]*)",', (CHECKOUT / "pyproject.toml").read_text(), re.MULTILINE)
    assert Requirement(torch).specifier.contains(build, prereleases=True)


def test_a_bare_checkout_needs_no_install(project, monkeypatch):
    copy_checkout(project.path, "conftest.py")
    monkeypatch.delenv("PYTHONPATH")
    project.write("test_nap.py", BENCHMARK.format(site=str(project.path), seconds=0.001))
    project.pytester.runpytest_subprocess("--gpuperf", "test_nap.py").stdout.fnmatch_lines(
        ["0 of 1 judged: 1 new", "*1 passed*"]
    )


def test_a_run_without_benchmarks_loads_neither_the_gate_nor_its_records(project):
    project.write("test_k.py", "def test_k(): pass")
    project.write("conftest.py", "import sys\ndef pytest_unconfigure(): print(*sys.modules)")
    loaded = project.pytest(fresh="cold").says("1 passed").text.split()
    assert "pytest_gpuperf.plugin" in loaded and not {"pytest_gpuperf.gate", "pytest_gpuperf.records"} & set(loaded)
