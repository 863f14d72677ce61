import re

import pytest

from pytest_gpuperf.gate import bisection
from tests.lab.conftest import kernel


@pytest.mark.long
def test_it_looks_inside_a_merge_and_past_a_broken_commit_and_touches_nothing(repo, cli):
    good = repo.commit()
    repo.git("checkout", "-qb", "topic")
    for subject, source in (("Tidy", kernel("1.01")), ("Copy twice", kernel("1.5")), ("Oops", "import missing")):
        repo.write("kernel.py", source)
        repo.commit(subject)
    repo.write("kernel.py", kernel("1.51"))
    repo.commit("Mend")
    repo.git("checkout", "-q", "main")
    repo.commit("Elsewhere")
    repo.git("merge", "-q", "--no-ff", "topic")
    repo.write("kernel.py", kernel("7"))  # Work in progress.

    def state():
        return {path: path.read_bytes() for path in repo.path.rglob("*") if path.is_file()}

    before = state()
    said = cli("bisect", "-k", "test_k", good)
    assert f"by this commit:\n  {repo.git('rev-parse', 'topic~2')} Copy twice\n" in said
    assert state() == before


def test_a_branch_that_forked_from_a_slower_main_is_held_to_its_fork(repo, cli):
    repo.write("kernel.py", kernel("a.MS * b.MS", "import a, b"))
    repo.write("a.py", "MS = 2")
    repo.write("b.py", "MS = 1")
    fork = repo.commit()
    repo.write("a.py", "MS = 1")
    good = repo.commit()
    repo.git("checkout", "-qb", "topic", fork)
    repo.commit("Innocent")
    repo.write("b.py", "MS = 1.5")
    culprit = repo.commit("Copy twice")
    repo.git("checkout", "-q", "main")
    repo.git("merge", "-q", "--no-ff", "topic")
    said = cli("bisect", "-k", "test_k", good)
    assert float(re.search(rf"slowed (\S+)% by this commit:\n  {culprit} ", said)[1]) == pytest.approx(50, abs=3)


def test_it_reaches_a_benchmark_that_a_plain_run_leaves_out(repo, cli):
    repo.write("pytest.ini", '[pytest]\ntestpaths = unit\naddopts = -x -m "not gpuperf" -k "not test_k"')
    repo.write("unit/test_other.py", "import not_installed")
    good = repo.commit()
    repo.commit()
    said = cli("bisect", "-k", "test_k", good, code=2)
    assert "unit/test_other.py could not be collected" in said and "give its whole id" in said
    assert "within the tolerance" in cli("bisect", "-k", "test_k.py::test_k", good, code=1)


def test_what_it_cannot_find(repo, cli):
    repo.write("test_other.py", "import not_installed")
    good = repo.commit()
    repo.commit()
    assert "within the tolerance" in cli("bisect", "-k", "k", good, code=1)
    assert "did you mean 'test_k'" in cli("bisect", "-k", "tst_k", good, code=2)
    assert "give the fast commit first" in cli("bisect", "-k", "k", "HEAD", good, code=2)
    assert "'v9' is not a commit" in cli("bisect", "-k", "k", "v9", code=2)


def test_commits_that_cannot_be_timed_are_named_with_the_first_slow_one():
    ratios = {"a": 1.0, "b": None, "c": None, "d": 2.0, "e": 2.0}
    assert bisection.search(list(ratios), {"e": 2.0}, 1.4, ratios.get) == (["b", "c", "d"], 1.0, 2.0)


@pytest.mark.long
def test_counts_come_first_and_a_race_decides_whether_they_explain_it(repo, cli):
    source = "import torch\nfrom tests.scripted import work\nx = torch.ones(9)\ndef run():\n    work({})\n    {}\n"
    commits = {}
    for subject, ms, code in (("Begin", 1, "x + 1"), ("Copy", 1.2, "x.clone() + 1"), ("Stall", 3, "x.clone() + 1")):
        repo.write("kernel.py", source.format(ms, code))
        commits[subject] = repo.commit(subject)
    said = cli("bisect", "-k", "test_k", commits["Begin"], commits["Copy"])
    assert re.search(rf"{commits['Copy']} Copy\n +kernel.py:6 .*\n  a race against the commit before reads \+20", said)
    said = cli("bisect", "-k", "test_k", commits["Begin"])
    assert re.search(rf"was slowed \S+ by this commit:\n  {commits['Stall']}", said) and commits["Copy"] in said
    assert "no more work" in cli("bisect", "-k", "test_k", "--count", commits["Copy"], code=1)
