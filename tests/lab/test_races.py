import json
import os
import shutil

import pytest

from tests.lab.conftest import LEVEL, LOST, TEST, judged, kernel, touch
from tests.project import git

ALL_PAIRS = True


def test_unchanged_code_passes_on_a_slow_machine_and_git_is_untouched(recorded):
    recorded.write("kernel.py", kernel("1.2 if os.environ.get('SLOW_MINUTE') else 1"))
    recorded.commit()
    recorded.baseline.unlink()
    recorded.record()
    touch(recorded)
    state = [recorded.git("status", "--porcelain"), recorded.git("for-each-ref"), recorded.git("worktree", "list")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLOW_MINUTE", "1")
        row = recorded.run().counts(passed=1).only
    assert judged(row) == ("inconclusive", "environment")
    assert "look at the machine, variables, files outside git" in row["detail"]
    assert state == [
        recorded.git("status", "--porcelain"),
        recorded.git("for-each-ref"),
        recorded.git("worktree", "list"),
    ]


def test_a_regression_is_convicted_and_explained(repo):
    repo.write(
        "kernel.py",
        "import torch\nfrom tests.scripted import work\nx = torch.ones(9)\ndef run(): x + x; work(1, jitter=0.01)",
    )
    baseline = repo.commit()
    repo.record()
    repo.write(
        "kernel.py",
        "import torch\nfrom tests.scripted import work\nx = torch.ones(9)\ndef run(): x.clone() + x; work(1.12, jitter=0.01)",
    )
    assert judged(repo.run().counts(failed=1).only) == ("slower", "work")  # Time and work agree, so there is no race.
    shutil.rmtree(repo.path / "baselines/counts")
    outcome = repo.run().counts(failed=1).says(f"raced against {baseline[:7]}", "operators 1 -> 2; new: aten::clone")
    assert [(each["file"], each["line"]) for each in outcome.only["lines"]] == [("kernel.py", 4)]
    assert (judged(outcome.only), outcome.only["ratio"]) == (LOST, pytest.approx(1.12, abs=0.02))


def test_many_tests_share_one_pair_of_processes_with_fixtures_parameters_and_setup(repo, tmp_path):
    starts = tmp_path / "starts"
    repo.write("src/pkg/__init__.py", kernel(before=f"open({str(starts)!r}, 'a').write('x')"))
    shutil.move(repo.path / "conftest.py", repo.write("perf/conftest.py", ""))
    repo.write("perf/pytest.ini", "[pytest]\npythonpath = ../src\n")
    repo.write(
        "perf/test_k.py",
        """
        import pkg, pytest
        @pytest.fixture
        def state(): return []
        @pytest.mark.parametrize("n", [1, 2])
        def test_k(gpuperf, state, n):
            gpuperf(pkg.run)
            gpuperf.measure(lambda: (state.pop(), pkg.run()), name="second", setup=lambda: state.append(n))
    """,
    )
    repo.commit()
    repo.record("perf")
    starts.unlink()
    touch(repo, "src/pkg/__init__.py")
    assert [judged(row) for row in repo.run("perf").results.values()] == [LEVEL] * 4
    assert starts.read_text() == "xxx"  # The test run, the old side and the new side.


@pytest.mark.parametrize("history", ["dirty", "squashed", "reformatted"])
def test_the_baselines_code_is_found_when_its_commit_does_not_hold_it(repo, history):
    repo.write("kernel.py", kernel("1.15"))  # Racing this one by mistake would acquit.
    repo.commit()
    if history == "squashed":
        repo.git("checkout", "-qb", "topic")
    repo.write("kernel.py", kernel())
    if history == "squashed":
        repo.commit()
    repo.record()
    arrived = repo.commit("code and baseline")
    if history == "squashed":
        for command in ("checkout -q main", "merge --squash topic", "branch -D topic"):
            repo.git(*command.split())
        arrived = repo.commit("squash")
        repo.git("reflog", "expire", "--expire=now", "--all")
        repo.git("gc", "-q", "--prune=now")
    repo.write("kernel.py", kernel("1.15"))
    if history == "reformatted":
        repo.baseline.write_text(json.dumps(json.loads(repo.baseline.read_text()), indent=4, sort_keys=True))
    repo.commit()
    assert judged(repo.run().says(f"raced against {arrived[:7]}").only) == LOST


def test_code_that_was_never_committed_is_not_raced(repo):
    repo.write("kernel.py", kernel("1.15"))
    repo.commit()
    repo.write("kernel.py", kernel())
    repo.record()
    repo.write("kernel.py", kernel("1.15"))
    repo.commit()
    assert judged(repo.run().says("no commit holds the code").only) == ("slower", "remeasure")


def test_without_git_it_remeasures_and_says_so(repo):
    repo.record()
    touch(repo)
    assert repo.run().says("not a git repository").only["verdict"] == "unchanged"
    repo.write("kernel.py", kernel("2"))
    assert judged(repo.run().only) == ("slower", "remeasure")


def test_against_needs_no_baseline(repo):
    repo.commit()
    repo.write("kernel.py", kernel("0.8"))
    repo.write("test_k.py", TEST.format(module="kernel") + "def test_added(gpuperf): gpuperf(kernel.run)\n")
    outcome = repo.run("--gpuperf-against=main").counts(passed=2)
    assert {name: judged(row) for name, row in outcome.results.items()} == {
        "test_k": ("faster", "race"),
        "test_added": ("new", "no-baseline"),
    }
    assert not (repo.path / "baselines").exists()


def test_a_bad_ref_is_refused(repo):
    repo.run("--gpuperf-against=main").refused("not in a git repository")
    repo.commit()
    repo.run("--gpuperf-against=mian").refused("'mian' is not a commit")
    repo.run("--gpuperf-against=--output=x").refused("is not a commit")


def test_a_renamed_pytest_benchmark_test_is_raced_under_its_old_name(repo, cli):
    source = "import kernel\ndef test_{}(benchmark): benchmark.pedantic(kernel.run, setup=lambda: None, rounds=20)\n"
    repo.write("test_k.py", source.format("old"))
    repo.commit()
    repo.record()
    (repo.path / "test_k.py").unlink()
    repo.write("test_moved.py", source.format("new"))
    repo.write("kernel.py", kernel("1.15"))
    cli("mv", "test_k.py::test_old", "test_moved.py::test_new")
    assert judged(repo.run().only) == LOST


def test_a_partial_clones_files_are_fetched_in_one_go(repo, tmp_path, monkeypatch):
    for version in "ab":
        for number in range(5):
            repo.write(f"{number}.txt", f"{version}{number}")
        repo.commit()
    repo.git("config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "-q", "--filter=blob:none", repo.path.as_uri(), "clone")
    monkeypatch.chdir(tmp_path / "clone")
    before = len(list(tmp_path.glob("clone/.git/objects/pack/*.pack")))
    assert judged(repo.run("--gpuperf-against=HEAD^", "--gpuperf-confirm=race", fresh=True).only) == LEVEL
    assert len(list(tmp_path.glob("clone/.git/objects/pack/*.pack"))) == before + 1


def test_when_no_operator_grew_the_python_function_is_named(recorded):
    slow = "def check_shapes(): sum(map(abs, range(400_000)))\nplain = run\ndef run(): check_shapes(); plain()"
    recorded.write("kernel.py", kernel("1.5") + slow)
    assert "no operator grew; in Python: " in recorded.run("--gpuperf-work-tolerance=50%").only["cause"]


def test_what_confirm_budget_leaves_is_named(recorded):
    recorded.write("kernel.py", kernel("1.07", f"os.getpid() == {os.getpid()} or __import__('time').sleep(600)"))
    assert recorded.run("--gpuperf-confirm-budget=300ms").says("confirm_budget is spent").only["verdict"] != "unchanged"
