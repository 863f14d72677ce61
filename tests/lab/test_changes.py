"""What the gate is told has changed, and which commit an older release's baseline leads to."""

import json
import shutil

from pytest_gpuperf.records import Sources
from pytest_gpuperf.store.codec import from_json
from tests.lab.conftest import kernel


def test_any_file_but_prose_and_the_runs_own_output_is_part_of_the_tree(repo, same):
    repo.commit()
    repo.record()
    repo.write("README.md", "Hello")
    repo.write("junit.xml", "")
    assert same("--junitxml=junit.xml") == same("--junitxml=junit.xml", "--gpuperf-against=HEAD") == (True, True)
    assert same() == same("--gpuperf-against=HEAD") == (True, False)
    repo.write("kernel.py", kernel("1.0"))
    assert same() == same("--gpuperf-against=HEAD") == (False, False)


def test_an_installed_copy_that_is_not_of_these_files_is_never_the_same(repo, same, tmp_path, monkeypatch):
    repo.write("src/ops/__init__.py", "")
    shutil.copytree(repo.path / "src", tmp_path / "site-packages")
    monkeypatch.syspath_prepend(tmp_path / "site-packages")
    repo.write("kernel.py", kernel("1", "import ops"))
    repo.write("src/ops/__init__.py", "# Edited since.")
    repo.record()
    assert same() == (False, False)


IGNORED = """
def test_a(gpuperf):
    open("a.dat").read()
    gpuperf(work)

def test_b(gpuperf):
    if not os.path.exists("cache.dat"):
        open("part.dat", "w").write(open("raw.dat").read())
        os.rename("part.dat", "cache.dat")
    open("cache.dat").read()
    open("scratch.dat", "wb").write(os.urandom(9))
    open("scratch.dat", "rb").read()
    os.path.exists("override.dat") and open("override.dat").read()
    gpuperf(work)
"""


def test_ignored_files_are_named_whichever_tests_ran_and_whoever_made_the_cache(repo):
    def sources(*args):
        return from_json(Sources, repo.run(*args).results["test_b"]["sources"])

    repo.tests(IGNORED).write(".gitignore", "*.dat")
    repo.write("a.dat", "")
    repo.write("raw.dat", "1")
    repo.commit()
    cold, warm = sources(), sources("-k", "test_b")
    assert warm.changed_ignored(cold) == cold.changed_ignored(warm) == []
    repo.write("cache.dat", "2")
    repo.write("override.dat", "")
    edited = sources()
    assert edited.changed_ignored(cold) == ["cache.dat", "override.dat"]
    assert warm.changed_ignored(edited) == ["cache.dat", "override.dat"]


RELEASED = {
    "hash": "f9c7d90d059f5d68",
    "files": ["<binary>", "<native>", "ops/", "tables/*"],
    "watched": True,
    "tree": "f9c7d90d059f5d68",
    "tracked": ["b57a59016eb74b29", "b57a59016eb74b29"],
}
"""What 129402e made of the files below, each holding its own name, and of an untracked checkpoint."""


def test_a_released_baseline_that_lists_kinds_and_folders_is_raced(repo):
    for name in ("ops/__init__.py", "ops/a.py", "tables/t.json", "k.cu", "w.pt"):
        repo.write(name, name)
    wanted = repo.commit()
    repo.record()
    stored = json.loads(repo.baseline.read_text()) | {"format": 1}
    stored["entries"]["test_k.py::test_k"]["anchor"]["sources"] = RELEASED
    repo.baseline.write_text(json.dumps(stored))
    repo.write("kernel.py", kernel("1.15"))
    assert repo.run().says(f"raced against {wanted[:7]}").only["verdict"] == "slower"
