"""What a test has read decides whether it is raced, and the old side uses nothing of the new."""

import json

import pytest

from tests.lab.conftest import CONFTEST, TEST, judged, kernel
from tests.project import git

UNRACED, LEVEL, LOST = ("unchanged", "stored"), ("unchanged", "race"), ("slower", "race")
HERE = "os.path.dirname(__file__)"
READERS = {
    "relative": "open('ms.txt').read()",
    "beside the module": f"open({HERE} + '/ms.txt').read()",
    "through a link": f"open({HERE} + '/link.txt').read()",
    "unseen": "subprocess.check_output('cat m?.txt', shell=True)",
}


def reading(repo, expression, ms="1"):
    repo.write("ms.txt", ms)
    repo.write("kernel.py", kernel("MS", f"import subprocess\nMS = float({expression})"))


def test_nothing_is_raced_unless_something_that_it_read_differs(repo, monkeypatch):
    repo.commit()
    repo.record()
    repo.write("README.md", "Hello")
    repo.write("unused.py", "")
    repo.write("test_other.py", "def test_other(): pass")
    with monkeypatch.context() as patch:
        patch.setattr("pytest_gpuperf.lab.process.spawn", None)
        assert judged(repo.run().only) == UNRACED
        repo.commit()
        assert judged(repo.run("--gpuperf-against=HEAD").only) == UNRACED
    assert judged(repo.run("--gpuperf-against=HEAD", "--gpuperf-confirm=race").only) == LEVEL


@pytest.mark.parametrize("how", READERS)
def test_a_change_of_data_is_raced(repo, how):
    reading(repo, READERS[how])
    (repo.path / "link.txt").symlink_to("ms.txt")
    repo.commit()
    repo.record()
    assert judged(repo.run().only) == UNRACED
    repo.write("ms.txt", "1.15")
    assert judged(repo.run().only) == LOST


def test_the_baselines_commit_is_found_by_its_data_too(repo):
    reading(repo, READERS["relative"], "1.15")
    repo.commit()
    repo.write("ms.txt", "1")
    repo.record()
    arrived = repo.commit()
    repo.write("ms.txt", "1.15")
    assert judged(repo.run().says(f"raced against {arrived[:7]}").only) == LOST


def test_a_verdict_does_not_depend_on_which_test_filled_a_cache_or_started_a_race(repo, cli):
    cached = "import functools\nms = functools.cache(lambda: float(open('ms.txt').read()))"
    repo.write("kernel.py", kernel("ms()", cached))
    repo.write("test_k.py", TEST.format(module="kernel") + "def test_second(gpuperf): gpuperf(kernel.run)")
    repo.write("ms.txt", "1")
    repo.commit()
    repo.record()
    repo.write("ms.txt", "1.15")
    repo.commit()
    repo.run()
    cli("accept", "-k", "test_k.py::test_k", "--reason=why")
    repo.commit()
    assert repo.run().verdicts == {"test_k": "unchanged", "test_second": "slower"}
    assert repo.run("-k", "second").verdicts == {"test_second": "slower"}


def test_live_data_by_an_absolute_path_clears_nothing(repo):
    path = str(repo.path / "ms.txt")
    reading(repo, f"open({path!r}).read()")
    repo.commit()
    repo.record()
    repo.write("ms.txt", "1.15")
    assert repo.run().says("loaded ms.txt from the live tree").code == 1


def test_changed_data_that_git_ignores_is_not_cleared(repo):
    reading(repo, READERS["beside the module"])
    repo.write(".gitignore", "ms.txt")
    repo.commit()
    repo.record()
    repo.write("ms.txt", "1.15")
    assert repo.run().says("ms.txt has changed").code == 1


@pytest.mark.parametrize("changed", ["default", "addopts", "path"])
def test_the_old_side_has_its_own_options(repo, changed):
    option = "    def pytest_addoption(parser): parser.addoption('--ms', default='{}')"
    repo.write("conftest.py", CONFTEST + option.format(1))
    source = "ms = pytestconfig.option.ms; gpuperf(work, float(open(ms).read() if '/' in ms else ms), jitter=0.01)"
    repo.tests(f"def test_k(gpuperf, pytestconfig): {source}").write("ms.txt", "1")
    repo.commit()
    repo.write("conftest.py", CONFTEST + option.format(1.15 if changed == "default" else 1))
    repo.write("pytest.ini", "[pytest]\n" + "addopts = --ms=1.15" * (changed == "addopts"))
    args = [f"--ms={repo.write('ms.txt', '1.15')}"] * (changed == "path")
    assert judged(repo.run("--gpuperf-against=HEAD", *args).only) == LOST


def test_a_project_that_is_loaded_from_another_checkout_is_not_cleared(repo, tmp_path, monkeypatch):
    repo.write("src/ops/__init__.py", kernel())
    repo.write("test_k.py", TEST.format(module="ops"))
    repo.commit()
    git(repo.path, "worktree", "add", "-q", tmp_path / "tree")
    monkeypatch.setenv("PYTHONPATH", str(repo.path / "src"), prepend=":")
    monkeypatch.chdir(tmp_path / "tree")
    outcome = repo.run("--gpuperf-against=HEAD", fresh=True).says("src/ops/__init__.py is loaded from the checkout")
    assert outcome.only["verdict"] == "inconclusive"


def test_a_generated_version_file_is_there_for_a_late_import(repo):
    repo.write(".gitignore", "_version.py")
    repo.write("late/__init__.py", "from ._version import VERSION")
    repo.write("late/_version.py", "VERSION = 1")
    repo.write("test_k.py", TEST.format(module="kernel") + "def test_late(gpuperf): import late; gpuperf(kernel.run)")
    repo.commit()
    outcome = repo.run("--gpuperf-against=HEAD", "--gpuperf-confirm=race")
    assert list(map(judged, outcome.results.values())) == [LEVEL] * 2


def test_a_baseline_that_lists_only_imports_is_raced_until_an_update_completes_it(repo):
    repo.commit()
    repo.record()
    repo.baseline.write_text(repo.baseline.read_text().replace(', "watched": true', ""))
    repo.commit()
    assert judged(repo.run().only) == LEVEL
    before = json.loads(repo.baseline.read_text())["entries"]["test_k.py::test_k"]["anchor"]["median_s"]
    repo.record()
    row = repo.run().only
    assert (judged(row), row["baseline_s"]) == (UNRACED, before)


FIXTURE = "import pytest\n@pytest.fixture\ndef ms(): return 1\n"
USES_FIXTURE = "from tests.scripted import work\ndef test_k(gpuperf, ms): gpuperf(work, ms)\n"
IMPORTS = "from tests.scripted import work\n{}\ndef test_k(gpuperf): gpuperf(work, found.MS)\n"
EVERY_FILE = {"pytest.ini": "[pytest]\npython_files = *.py\ntestpaths = a b\n"}
LAYOUTS = {
    "conftest among others": (
        "a/conftest.py",
        {"a/conftest.py": FIXTURE, "a/test_a.py": USES_FIXTURE, "b/conftest.py": ""},
    ),
    "conftest as a test file": ("a/conftest.py", {"a/conftest.py": FIXTURE, "a/norm.py": USES_FIXTURE, **EVERY_FILE}),
    "module without tests": (
        "a/size_1.py",
        {"a/size_1.py": "MS = 1", "a/norm.py": IMPORTS.format("found = __import__(f'size_{1}')"), **EVERY_FILE},
    ),
}


def files_of(row):
    return set(row["sources"]["files"])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_what_pytest_loads_for_a_test_is_read_and_other_tests_are_not(repo, layout):
    needed, files = LAYOUTS[layout]
    (repo.path / "test_k.py").unlink()
    others = {
        "b/test_other.py": "def test_other(): pass",
        "b/test_skipped.py": "import pytest\npytest.importorskip('no')",
    }
    for name, text in (files | others).items():
        repo.write(name, text)
    repo.commit()
    read = files_of(repo.run().only)
    assert ({needed, "conftest.py"} - read, read & others.keys()) == (set(), set())


def test_a_file_that_is_saved_back_counts_as_it_was_read(repo):
    repo.write("kernel.py", kernel("float(ms)", "ms = open('ms.txt').read(); open('ms.txt', 'w').write(ms + '0')"))
    repo.write("ms.txt", "1.0")
    repo.commit()
    assert "ms.txt" in files_of(repo.record().only)
    repo.write("ms.txt", "1.0")
    assert judged(repo.run("--gpuperf-against=HEAD").only) == UNRACED


def test_an_untracked_file_stops_a_race_only_if_it_was_read_and_is_then_named(repo):
    repo.write("test_k.py", TEST.format(module="kernel") + "def test_new(gpuperf): import new; gpuperf(kernel.run)")
    repo.commit()
    repo.write("checkpoint.pt", "")
    repo.write("new.py", "")
    repo.record()
    (repo.path / "checkpoint.pt").unlink()
    outcome = repo.run("--gpuperf-tolerance=30%", "--gpuperf-confirm=race")
    assert judged(outcome.results["test_k"]) == LEVEL
    assert "git does not track new.py" in str(outcome.results["test_new"]["notes"])
