"""Remeasures and races, with every process on the simulated card, and each with a bias of its own."""

import json
import os
import shutil

import pytest
import torch

from pytest_gpuperf.lab import forking
from tests.lab.conftest import LOST, judged

SUITE = "import kernel, pytest\n@pytest.mark.parametrize('n', range({}))\ndef test_k(gpuperf, n): gpuperf(kernel.run)\n"


def kernel(body):
    return f"import os\nfrom tests import sim\ndef run():\n    m = sim.machine()\n    {body}\n"


@pytest.fixture
def card(repo, monkeypatch, tmp_path):
    """`card.started` has the working folder of each helper process."""
    repo.write("conftest.py", "pytest_plugins = ['tests.sim.plugin']")
    repo.write("test_k.py", SUITE.format(1))
    repo.write("kernel.py", kernel("m.kernel(90, name='swiglu', registers=47)"))
    (tmp_path / "card").mkdir()
    monkeypatch.setenv("SIM_MACHINE", str(tmp_path / "card"))
    repo.started = []
    fork = forking.Server.fork
    monkeypatch.setattr(forking.Server, "fork", lambda *args: repo.started.append(args[1]) or fork(*args))
    return repo


def test_one_helper_fails_and_explains_every_regression_without_git(card, cli):
    card.write("test_k.py", SUITE.format(3))
    card.record()
    (launch,) = card.entries["test_k[0]"]["anchor"]["launches"]
    assert launch == {**launch, "name": "swiglu", "count": 1, "grid": "132", "block": "256", "registers": 47}
    card.started.clear()
    assert {judged(row) for row in card.run().results.values()} == {("unchanged", "stored")} and not card.started

    card.write("kernel.py", kernel("m.kernel(113, name='swiglu', block=32, registers=255, host_us=300)"))
    outcome = (
        card.run().counts(failed=3).says("us; block 256 -> 32, registers 47 -> 255, occupancy 13%", "(launch-bound)")
    )
    assert ({judged(row) for row in outcome.results.values()}, len(card.started)) == ({("slower", "remeasure")}, 1)
    assert "launch time grew from ~5 us to ~300 us" in outcome.text
    assert "registers 47 -> 255" in cli("compare", card.baseline, card.run_file, code=1)
    cli("accept", card.run_file, "--reason=fewer warps")
    assert card.entries["test_k[0]"]["anchor"]["launches"][0]["registers"] == 255


def test_record_carries_launches_and_an_update_gives_them_to_an_old_baseline(card, cli):
    card.run()
    cli("record", card.run_file)
    stored = json.loads(card.baseline.read_text())
    baseline = stored["entries"]["test_k.py::test_k[0]"]["anchor"]
    assert baseline.pop("launches")[0]["name"] == "swiglu"
    card.baseline.write_text(json.dumps(stored))
    card.record()
    now = card.entries["test_k[0]"]["anchor"]
    assert (now["median_s"], now["launches"][0]["name"]) == (baseline["median_s"], "swiglu")


@pytest.mark.parametrize(("fault", "phrase"), [("1 / 0", "division by zero"), ("os.abort()", "SIGABRT")])
def test_a_trace_that_fails_costs_only_the_explanation(card, fault, phrase):
    card.write("test_k.py", SUITE.format(5))
    card.record("--gpuperf-confirm=rerun")
    card.write("kernel.py", kernel(f"m.trace and {fault}; m.kernel(120, name='swiglu')"))
    outcome = card.run().says("no trace: ", phrase)
    assert {judged(row) for row in outcome.results.values()} == {("slower", "remeasure")}


def test_no_helper_is_started_on_a_card_that_takes_one_process(card):
    exclusive = "from tests import sim\nsim.machine().card.compute_mode = 3\n"
    card.write("test_k.py", exclusive + SUITE.format(1))
    card.commit()
    card.record().says("no trace: the card is in EXCLUSIVE_PROCESS mode")
    card.write("kernel.py", kernel("m.kernel(120)"))
    card.run().counts(failed=1).says("EXCLUSIVE_PROCESS")
    card.run("--gpuperf-against=HEAD", "--gpuperf-confirm=race").says("EXCLUSIVE_PROCESS")
    assert not card.started


def test_without_a_remeasure_it_reruns(card):
    card.record("--gpuperf-confirm=rerun")
    card.write("kernel.py", kernel(f"os.getpid() == {os.getpid()} or os._exit(3); m.kernel(120)"))
    card.run().counts(failed=1).says("not remeasured: the helper process exited with code 3")


def test_a_remeasure_has_the_flag_that_another_test_leaked(card):
    card.tests("def test_leak(): torch.backends.cudnn.benchmark = True", "test_a.py")
    body = "import torch; m.kernel({} if torch.backends.cudnn.benchmark else 60)"
    try:
        card.write("kernel.py", kernel(body.format(90)))
        card.record()
        card.write("kernel.py", kernel(body.format(120)))
        card.run().counts(passed=1, failed=1).says("in 2 processes")
    finally:
        torch.backends.cudnn.benchmark = False


def test_no_two_timed_processes_share_an_autotuners_pick_and_no_two_sides_a_cache(card, tmp_path, monkeypatch):
    names = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR")
    for name in names:
        monkeypatch.setenv(name, str(tmp_path / name))
    log = f"print(*map(os.getenv, {names}), file=open({str(tmp_path / 'log')!r}, 'a'))"
    card.write("kernel.py", kernel("m.kernel(90)") + log)
    card.commit()
    card.write("kernel.py", kernel("m.kernel(140)") + log)
    assert judged(card.run("--gpuperf-against=HEAD").only) == LOST
    inductor, triton = zip(*map(str.split, (tmp_path / "log").read_text().splitlines()), strict=True)
    assert len(set(inductor)) == len(inductor) > 3
    assert len(set(triton)) == 3  # The test run's, the old side's and the new side's.


def test_a_tiny_kernel_does_not_lose_a_race_to_itself(card):
    """Each older context on the card costs this one 0.43 us, as the worst seen on an H200."""
    card.write("kernel.py", kernel("m.kernel(2.4, name='k64')"))
    card.commit()
    row = card.run("--gpuperf-against=HEAD", "--gpuperf-confirm=race").only
    assert row["verdict"] != "slower" and "sees changes from" in row["detail"]


def test_two_pairs_start_in_opposite_orders_and_the_new_kernel_is_named(card):
    card.commit()
    card.write("kernel.py", kernel("m.kernel(90, name='swiglu', registers=47); m.kernel(54, name='copy')"))
    outcome = card.run("--gpuperf-against=HEAD").says("launches 1 -> 2; new: copy, 5")
    assert judged(outcome.only) == LOST
    assert [cwd == card.path for cwd in card.started[:4]] in ([False, True, True, False], [True, False, False, True])


def test_launch_tolerance_fails_only_after_a_race(card):
    card.commit()
    card.record("--gpuperf-confirm=rerun")
    card.write("kernel.py", kernel("m.kernel(90, name='swiglu', host_us=10)"))
    assert card.run().notes == set()
    outcome = card.run("--gpuperf-launch-tolerance=50%").counts(failed=1).says("launch 5.04 us -> 10.0 us")
    assert judged(outcome.only) == ("slower", "launch")
    shutil.rmtree(card.path / ".git")
    assert card.run("--gpuperf-launch-tolerance=50%").says("launch time needs a race").only["verdict"] == "inconclusive"
