"""Fixtures that outlast a test are loaded once in a helper, and large ones in one helper a side."""

import pytest
import torch

from pytest_gpuperf.devices import memory
from pytest_gpuperf.devices.cpu import Device
from pytest_gpuperf.errors import GpuperfError
from pytest_gpuperf.tbe.memory import require
from tests.lab.conftest import LEVEL, LOST, judged, kernel, touch

SUITE = """
import os, pytest, torch, kernel
def say(word): open({log!r}, "a").write(f"{{word}} ")
@pytest.fixture(scope="session")
def model():
    in_helper = "gpuperf-race-" in os.environ["TMPDIR"]
    say("helper" if in_helper else "test-run")
    if in_helper: {trouble}
    yield torch.nn.Linear(500, 500, bias=False)
    say("freed")
@pytest.mark.parametrize("n", range(3))
def test_model(gpuperf, model, n): gpuperf(kernel.run)
def test_after(): say("after")
"""


@pytest.fixture
def suite(repo, tmp_path, monkeypatch):
    """Records a suite with a model of 1 MB, which counts as large. Returns what the fixture has said since."""
    monkeypatch.setattr(Device, "large_bytes", 10**6)
    log = tmp_path / "log"

    def make(trouble="pass"):
        repo.write("test_k.py", SUITE.format(log=str(log), trouble=trouble))
        repo.commit()
        repo.record()
        repo.commit()
        log.write_text("")
        return lambda: log.read_text().split()

    return make


def verdicts(outcome):
    return {judged(row) for row in outcome.results.values()}


@pytest.mark.parametrize("args", [(), ("--gpuperf-against=HEAD",)], ids=["baseline", "against"])
def test_it_is_loaded_once_a_side_and_given_back_for_a_test_without_it(repo, suite, args):
    said = suite()
    repo.write("kernel.py", kernel("1.3"))
    assert verdicts(repo.run(*args)) == {LOST}
    assert said() == ["test-run", "helper", "helper", "freed", "freed", "after", "freed"]


def test_a_slowdown_within_the_bias_of_one_pair_fails_by_its_baseline_in_the_same_helper(repo, suite):
    said = suite()
    repo.write("kernel.py", kernel("1.12"))
    assert verdicts(repo.run()) == {("slower", "remeasure")}
    assert said().count("helper") == 2


def test_a_small_one_is_loaded_once_in_each_helper(repo, suite, monkeypatch):
    said = suite()
    monkeypatch.setattr(Device, "large_bytes", 10**7)
    touch(repo)
    assert verdicts(repo.run("--gpuperf-against=HEAD")) == {LEVEL}
    assert (said().count("helper"), said().count("freed")) == (2, 3)


@pytest.mark.parametrize("trouble", ["raise MemoryError", "torch.empty(2**50)", "os.kill(os.getpid(), 9)"])
def test_what_does_not_fit_is_tried_once_and_still_gated(repo, suite, trouble):
    said = suite(trouble)
    repo.write("kernel.py", kernel("1.3"))
    repo.run().counts(failed=3, passed=1).says("memory", "needs room for the test's fixtures")
    assert said().count("helper") == 1


def test_what_cannot_fit_is_not_tried(repo, suite, monkeypatch):
    said = suite()
    monkeypatch.setattr(Device, "room", lambda _: memory.Room(free=900_000, total=1_900_000))
    repo.write("kernel.py", kernel("1.3"))
    repo.run().counts(failed=3, passed=1).says("no room for 2 more copies of its 977 KiB of tensors")
    assert "helper" not in said()


def test_a_containers_limit_counts(tmp_path, monkeypatch):
    files = {"memory.max": "1000", "memory.current": "700", "memory.stat": "anon 500\ninactive_file 200"}
    files |= {"memory/memory.limit_in_bytes": "1000", "memory/memory.usage_in_bytes": "700"}
    (tmp_path / "memory").mkdir()
    for name, text in (files | {"memory/memory.stat": "total_inactive_file 200"}).items():
        (tmp_path / name).write_text(text)
    (tmp_path / "own").write_text("0::/job/step\n")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "_OWN_GROUPS", tmp_path / "own")
    assert memory.of_the_host() == (500, 1000)
    (tmp_path / "own").write_text("4:memory:/docker/1\n3:cpu:/\n")
    assert memory.of_the_host() == (500, 1000)
    with pytest.raises(GpuperfError, match="has 500 B free"):
        require(600, torch.device("cpu"), "tables")


def test_a_generator_that_a_wide_fixture_holds_gives_helpers_the_test_runs_inputs(repo):
    repo.write(
        "test_k.py",
        """
        import kernel, pytest, torch
        @pytest.fixture(scope="session")
        def dice(): return torch.Generator().manual_seed(0)
        @pytest.mark.parametrize("n", range(2))
        def test_k(gpuperf, dice, n): gpuperf(lambda ids: kernel.run(), torch.randint(99, (9,), generator=dice))
        """,
    )
    repo.commit()
    repo.write("kernel.py", kernel("1.3"))
    assert verdicts(repo.run("--gpuperf-against=HEAD")) == {LOST}


def test_a_fixture_that_can_be_used_once_is_made_again(repo):
    repo.write(
        "test_k.py",
        """
        import kernel, pytest
        @pytest.fixture(scope="module")
        def tickets(): return [1]
        def test_k(gpuperf, tickets):
            tickets.pop()
            gpuperf(kernel.run)
            gpuperf.measure(kernel.run, name="again")
        """,
    )
    repo.commit()
    repo.write("kernel.py", kernel("1.3"))
    assert verdicts(repo.run("--gpuperf-against=HEAD")) == {LOST}


def test_both_sides_have_run_the_same_tests_on_a_fixture_that_they_keep(repo, monkeypatch):
    monkeypatch.setattr(Device, "large_bytes", 1)
    repo.write(
        "test_k.py",
        """
        import kernel, pytest, torch
        @pytest.fixture(scope="session")
        def queue(): return [torch.ones(9)]
        def test_first(gpuperf, queue): queue.append(0); gpuperf(kernel.run)
        def test_checks(queue): assert queue
        def test_second(gpuperf, queue): gpuperf(lambda: kernel.work(len(queue), jitter=0.01))
        """,
    )
    repo.commit()
    repo.record()
    repo.commit()
    repo.write("kernel.py", kernel("1.12"))
    outcome = repo.run("--gpuperf-confirm=race")
    assert [judged(row) for row in outcome.results.values()] == [("slower", "remeasure"), LEVEL]
