"""Counts across commits: other versions, allowances, a slow main, the history, and beside a time."""

import json

import pytest

from tests.counting.conftest import places
from tests.lab.conftest import CONFTEST

ONCE, TWICE = "return x @ x", "x = x @ x\nreturn x @ x"
WAITING = "float(x[0, 0])\nreturn x @ x"


@pytest.fixture
def recorded(kernel):
    kernel.write(ONCE).commit()
    kernel.record(ONCE)
    kernel.project.commit()
    return kernel


def as_from_another_torch(project):
    data = json.loads(project.counts_file.read_text())
    for entry in data["entries"].values():
        entry["baseline"]["versions"]["torch"] = "2.1.0"
        entry["baseline"]["work"]["counts"] = {"operators": 1}
    project.counts_file.write_text(json.dumps(data))


def test_under_another_torch_the_old_commit_is_counted_too(recorded):
    as_from_another_torch(recorded.project)
    assert recorded.project.count().says("torch 2.1.0 -> ").only["verdict"] == "unchanged"
    assert places(recorded.write(TWICE).count().counts(failed=1)) == ["k.py:4"]


def test_under_another_torch_with_no_git_it_is_incomparable(kernel):
    kernel.record(ONCE)
    as_from_another_torch(kernel.project)
    assert kernel.project.count().says("not a git repository").only["verdict"] == "incomparable"
    kernel.project.count("--gpuperf-update").says("1 replaced")


def test_against_a_commit_needs_no_baseline(kernel):
    kernel.write(ONCE).commit()
    assert kernel.project.count("--gpuperf-against=HEAD").only["verdict"] == "unchanged"
    assert places(kernel.write(TWICE).count("--gpuperf-against=HEAD").counts(failed=1)) == ["k.py:4"]


def test_work_that_follows_the_data_fails_only_if_the_old_commit_does_less_on_it(kernel, monkeypatch):
    kernel.project.tests("import k\ndef test_k(gpuperf): gpuperf(k.f, torch.full((64, 64), float(os.environ['DATA'])))")
    body = "for _ in range(int(x[0, 0])):\n    x @ x"
    monkeypatch.setenv("DATA", "2")
    kernel.record(body)
    kernel.project.commit()
    monkeypatch.setenv("DATA", "4")
    assert kernel.project.count().counts(passed=1).says("follows the data").only["verdict"] == "inconclusive"
    kernel.write(body + " @ x").count().counts(failed=1)


@pytest.mark.parametrize(("body", "words"), [(TWICE, "slower"), (WAITING, "up to 1 wait for the host")])
def test_allow_lets_that_much_pass_and_record_uses_it_up(recorded, cli, body, words):
    project = recorded.write(body)
    project.count().counts(failed=1)
    assert words in cli("allow", project.run_file, "--reason=Needed")
    recorded.write(f"float(x[1, 1])\nx = x @ x\n{body}").count().counts(failed=1).says("allows")
    recorded.write(body).commit()
    project.count().counts(passed=1).says("ALLOWED")
    assert "allowed: Needed" in cli("record", project.run_file)
    assert project.count().only["verdict"] == "unchanged"


def test_accept_compare_mv_and_validate(recorded, cli, tmp_path):
    project = recorded.write(TWICE)
    project.count()
    assert "k.py:4" in cli("compare", project.counts_file, project.run_file, code=1)
    assert "commit baselines/counts/cpu.json" in cli("accept", "--reason=Needed", project.run_file)
    assert project.count().only["verdict"] == "unchanged"
    assert "counts-cpu: test_k.py::test_k -> " in cli("mv", "test_k", "test_j")
    assert "2 of 2 files valid" in cli("validate", "baselines", project.run_file)
    assert "not timed" in cli("show", project.run_file)


def test_a_branch_answers_only_for_its_own_work(recorded):
    project = recorded.write(TWICE)
    project.commit()
    project.git("checkout", "-qb", "branch")
    recorded.write(TWICE + "  # A comment.").commit()
    assert project.count().counts(passed=1).only["reason"] == "inherited"
    recorded.write("x = x @ x\n" + TWICE).count().counts(failed=1).says("against main, work +")


def test_a_history_holds_counts_and_its_page_shows_work(kernel, cli, tmp_path):
    history = tmp_path / "history"
    for body, said in ((TWICE, "1 added"), (ONCE, "less work"), (TWICE, "the counts stay")):
        kernel.write(body).commit()
        kernel.project.count(f"--gpuperf-baselines={history}")
        printed = cli("record", kernel.project.run_file, f"--history={history}")
        assert said in printed
    assert printed.count("work +") == 1
    cli("report", f"--history={history}", "--html=trends.html")
    page = (kernel.project.path / "trends.html").read_text()
    assert '"latest":"work 4' in page and 'data-status="slower"' in page


def timed(body, ms):
    return f"work({ms}, jitter=0.01)\n{body}", "from tests.scripted import work"


@pytest.fixture
def both(kernel):
    kernel.project.write("conftest.py", CONFTEST)
    kernel.write(*timed(ONCE, 1)).commit()
    kernel.project.record().says("counts in baselines/counts/cpu.json: 1 added")
    kernel.project.commit()
    return kernel


def test_time_and_work_that_both_rose_need_no_race_and_are_accepted_together(both, cli):
    project = both.write(*timed(TWICE, 1.1))
    outcome = project.run().counts(failed=1)
    assert (outcome.only["reason"], outcome.only["interval"], places(outcome)) == ("work", None, ["k.py:5"])
    cli("accept", "--reason=Needed", project.run_file)
    assert project.run().only["verdict"] == project.count().only["verdict"] == "unchanged"


def test_a_time_clears_more_work_but_no_wait_and_main_then_takes_the_counts(both, cli):
    project = both.write(*timed(TWICE, 1))
    project.count().counts(failed=1)
    project.run().counts(passed=1).says("which its time clears")
    cli("record", project.run_file)
    project.count().counts(passed=1)
    assert both.write(*timed(WAITING, 1)).run().counts(failed=1).only["reason"] == "waits"


def test_beside_a_time_work_that_varies_is_judged_only_on_its_waits(both):
    growing = "f.n = getattr(f, 'n', 0) + 1\ntorch.ones(f.n * 10_000)\n"
    both.write(*timed(growing + ONCE, 1)).run().counts(passed=1).says("its calls differ")
    assert both.write(*timed(growing + WAITING, 1)).run().only["reason"] == "waits"


def test_equal_work_clears_no_time(both):
    outcome = both.write(*timed(ONCE, 1.3)).run().counts(failed=1)
    assert (outcome.only["reason"], places(outcome)) == ("race", ["k.py:4"])


def test_device_time_does_not_clear_the_hosts_work(project, gpu):
    call = "gpuperf(lambda: ([(lambda: n)() for n in range({})], sim.machine().kernel(100)))"
    project.one(call.format(1)).record()
    outcome = project.one(call.format(2000)).run().counts(failed=1)
    assert [each["verdict"] for each in outcome.only["findings"] if each["kind"] != "memory"] == ["unchanged", "slower"]
