"""A month of a team. Pull requests are gated on the A100, and on both cards where that matters."""

import pytest

from tests.team.conftest import SUITE

CARDS = ("a100", "h100")


@pytest.mark.long
def test_every_pull_request_gets_the_colour_that_it_deserves(team):
    def record(green=True):
        return [team.record(team.measure(card, green=green)) for card in CARDS]

    def prune():
        team.git("checkout", "-q", "main")
        return team.at_desk("prune", f"--history={team.history}")

    record()

    # An intended slowdown, beside an unintended one and a harmless change.
    team.branch("fp32", {"norm.py": "MS = 1.4"})
    team.branch("careless", {"norm.py": "MS = 1.3"})
    team.branch("docs", {"README": "Hello"})
    failed = team.gate("fp32", green=False).says("gpuperf allow -k test_norm.py::test_norm --up-to=47%")
    assert "up to 47% slower" in team.allow(failed, "Accumulate in fp32")
    for card in CARDS:
        team.gate("fp32", card, green=True).says("allowed up to 47%: Accumulate in fp32")
    team.gate("careless", green=False)

    # It is squashed, and its record job on one card is stuck in a queue while main moves on.
    team.merge("fp32")
    late = team.measure("a100")
    assert "allowed: Accumulate in fp32" in team.record(team.measure("h100"))
    assert "not yet recorded on a100" in prune()
    team.gate("docs", green=True).says("main is already +40.0%", "(Accumulate in fp32)")
    team.branch("rider", {"norm.py": "MS = 1.45 * 1.1"})
    team.gate("rider", green=False).says("this change adds +13.9%")
    team.merge("docs", "--no-ff")
    assert "allowed: Accumulate in fp32" in record()[0]
    assert "a newer commit is recorded" in team.record(late)
    team.gate("rider", green=False).says("+13.9%")
    assert "which is used up" in prune()
    team.edit({})

    # A slowdown is merged by force.
    team.branch("forced", {"gemm.py": "MS = 2"})
    team.gate("forced", green=False)
    forced = team.merge("forced")
    record(green=False)
    team.branch("comment", {"gemm.py": "MS = 2  # Slow."})
    team.gate("comment", green=True).says(f"main is already +100.0% since {forced[:7]}", "1 inherited")
    team.branch("worse", {"gemm.py": "MS = 2.4"})
    team.gate("worse", green=False).says("this change adds +20.0%")

    # It is reverted.
    team.git("checkout", "-qb", "revert", "main")
    team.git("revert", "--no-edit", forced)
    team.gate("revert", green=True)
    team.merge("revert")
    team.branch("half", {"gemm.py": "MS = 1.5"})
    team.gate("half", green=False)  # Although the history still says that main is slower than that.
    record()

    # A rename keeps its baseline.
    team.branch("rename", {"test_gemm.py": SUITE.format("gemm", "matmul")})
    failed = team.gate("rename", green=False).says("GONE", "renamed from test_gemm?")
    assert "renamed from test_gemm.py::test_gemm" in team.allow(failed, "A better name")
    team.gate("rename", "h100", green=True).says("2 of 2 judged: 2 unchanged")
    team.merge("rename")
    assert all("was test_gemm.py::test_gemm" in said for said in record())
    team.branch("last", {"gemm.py": "MS = 1.2"})
    team.gate("last", "h100", green=False).says("test_matmul", "+20.0%")
