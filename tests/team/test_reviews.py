import json

import pytest

from tests.team.conftest import SUITE


@pytest.mark.parametrize("how", ["--no-ff", "--squash"])
@pytest.mark.long
def test_an_acceptance_holds_only_for_what_descends_from_it(recorded, how):
    team = recorded
    team.branch("slow", {"norm.py": "MS = 2"})
    failed = team.gate("slow", green=False)
    team.git("checkout", "-q", "slow")
    own = team._job("gate", team.git("rev-parse", "slow"), "a100", "slow")
    for outcome in (failed, own):
        said = team.at_desk("accept", outcome.file, "--reason=why", f"--history={team.history}", "--push")
        assert "not on main" in said
    team.gate("slow", green=True)
    team.branch("other", {"norm.py": "MS = 1.5"})
    team.gate("other", green=False)
    team.branch("docs", {"README": ""})
    team.merge("docs")
    assert "gain" not in team.record(team.measure())
    team.merge("slow", how)
    team.record(team.measure(green=how == "--no-ff"))
    team.measure(green=how == "--no-ff")


def test_an_acceptance_on_main_is_not_undone_or_shown_to_an_earlier_commit(recorded):
    team = recorded
    team.branch("docs", {"README": ""})
    before = team.merge("docs")
    late = team.measure()
    team.branch("slow", {"norm.py": "MS = 2"})
    team.merge("slow")
    team.at_desk("accept", team.measure(green=False).file, "--reason=why", f"--history={team.history}", "--push")
    team.record(late)
    team.measure()
    team.git("checkout", "-qb", "old", before)
    assert team._job("gate", team.edit({"norm.py": "MS = 1.5"}), "a100", "old").code == 1


@pytest.mark.long
def test_a_late_record_brings_back_no_old_acceptance_and_finds_where_a_slowdown_began(recorded):
    team = recorded
    history = (f"--history={team.history}", "--push")
    team.edit({"norm.py": "MS = 2", "gemm.py": "MS = 2"})  # On main, and not pushed.
    said = team.at_desk("accept", team.measure(green=False).file, "-k", "test_norm", "--reason=why", *history)
    assert "not on the remote's main" in said
    begun, late = team.git("rev-parse", "main"), team.measure(green=False).says("1 slower, 1 unchanged")
    team.edit({"norm.py": "MS = 1"})
    assert "a confirmed gain" in team.record(team.measure(green=False))
    team.record(late)
    team.branch("half", {"norm.py": "MS = 1.5"})
    team.gate("half", green=False).says("1 slower, 1 inherited", f"main is already +100.0% since {begun[:7]}")


def test_what_main_has_merged_and_not_yet_recorded_is_not_a_branchs_fault(recorded):
    team = recorded
    team.edit({"test_conv.py": SUITE.format("gemm", "conv")})
    team.branch("docs", {"README": ""})
    team.gate("docs", green=True).says("3 of 3 judged")
    team.branch("edit", {"test_conv.py": SUITE.format("gemm", "conv").replace(".MS", ".MS * 2")})
    team.gate("edit", green=False).says("1 slower", "raced against")


@pytest.mark.long
def test_two_allowed_slowdowns_that_are_recorded_together_and_one_that_is_made_again(recorded):
    team = recorded
    for name, ms in (("first", 1.2), ("second", 1.44)):
        team.branch(name, {"norm.py": f"MS = {ms}"})
        assert "up to 26% slower" in team.allow(team.gate(name, green=False), name)
        team.gate(name, green=True)
        landed = team.merge(name)
    assert "allowed: first; second" in team.record(team.measure())
    for said in ("a confirmed gain", "allowed: second"):
        team.git("revert", "--no-edit", landed)
        landed = team.git("rev-parse", "HEAD")
        assert said in team.record(team.measure())


def test_a_runner_that_loses_a_module_turns_the_gate_red(recorded, monkeypatch):
    team = recorded
    skipping = "import os, pytest\npytest.importorskip(os.environ.get('TRITON', 'os'))\n"
    team.branch("optional", {"test_gemm.py": skipping + SUITE.format("gemm", "gemm")})
    team.gate("optional", green=True)
    monkeypatch.setenv("TRITON", "not_installed")
    outcome = team.gate("optional", green=False).says("1 recorded benchmark gave no result: test_gemm.py::test_gemm")
    assert "| not measured | test\\_gemm | was 1.00 ms | skipped" in outcome.markdown
    assert "nothing in that run is" in team.at_desk("allow", outcome.file, "--reason=why", code=2)


@pytest.mark.parametrize("allowed", [True, False])
@pytest.mark.long
def test_benchmarks_that_are_added_changed_and_removed(recorded, allowed):
    team = recorded
    changed = "import torch\n" + SUITE.format("norm", "norm").replace(
        "work, ", "lambda x, ms: work(ms), torch.ones(2), "
    )
    team.branch(
        "suite", {"test_gemm.py": SUITE.format("gemm", "conv").replace(".MS", ".MS * 9"), "test_norm.py": changed}
    )
    failed = team.gate("suite", green=False).says("1 incomparable, 1 new, 1 gone")
    if allowed:  # By hand, from the summary.
        text = failed.markdown.split("```toml\n")[1].partition("```")[0]
        team.edit({"gpuperf-allowances/suite.toml": text.replace("...", "Another suite")})
        team.gate("suite", green=True)
    team.merge("suite")
    said = team.record(team.measure(green=allowed))
    assert ("1 added, 1 replaced, 1 removed" if allowed else "1 added, 1 skipped") in said
    team.branch("docs", {"README": ""})
    outcome = team.gate("docs", green=True).says("2 unchanged" if allowed else "gone from main since")
    assert len(json.loads(outcome.file.read_text())["gone"]) == (not allowed)
    team.measure(green=allowed)
