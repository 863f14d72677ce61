"""A rank that raises, skips or dies."""

import pytest

QUICKLY = """
    from pytest_gpuperf.distributed import watchdog
    watchdog.BLOCKED_S = watchdog.RELEASED_S = 0.5
    def test_earlier(gpuperf, group): gpuperf(talk)
    def forever(): __import__("time").sleep(1000)
"""


def test_between_collectives_it_ends_that_test_alone(job):
    job.tests("""
        pytestmark = pytest.mark.usefixtures("group")
        @pytest.fixture
        def broken():
            assert RANK == 0, "no data here"
        @pytest.fixture
        def messy():
            yield
            assert RANK == 0
        def test_raises_first(gpuperf):
            if RANK: raise ValueError("bad shard")
            gpuperf(talk)
        def test_raises_in_a_sample(gpuperf):
            gpuperf.measure(lambda: (talk(), 1 / (time.calls - 5 if RANK else 1)), warmup_iters=2)
        def test_asserts_afterwards(gpuperf):
            gpuperf(talk)
            assert RANK == 0, "wrong sum"
        def test_in_a_fixture(gpuperf, broken): gpuperf(talk)
        def test_in_teardown(gpuperf, messy): gpuperf(talk)
        def test_never_measures(gpuperf):
            if not RANK: gpuperf(talk)
        def test_does_not_communicate(gpuperf): gpuperf(work if RANK else talk)
        def test_skips_first(gpuperf):
            if RANK: pytest.skip("no card")
            gpuperf(talk)
        def test_skips_afterwards(gpuperf):
            gpuperf(talk)
            if RANK: pytest.skip("late")
        @pytest.mark.skipif(RANK == 1, reason="by marker")
        def test_skipped_by_marker(gpuperf): gpuperf(talk)
        def test_xfails(gpuperf):
            if RANK: pytest.xfail("known")
            gpuperf(talk)
        @pytest.mark.xfail(RANK == 1, reason="known")
        def test_marked_xfail(gpuperf):
            assert RANK == 0
            gpuperf(talk)
        @pytest.mark.parametrize("card", [RANK])
        def test_teardown_by_card(gpuperf, messy, card): gpuperf(talk)
        def test_last(gpuperf): gpuperf(talk)
    """)
    outcome = job.agreed("--gpuperf-update", code=1).counts(failed=6, skipped=4, xfailed=1, passed=3)
    outcome.says(
        "gpuperf: rank 1 raised ValueError: bad shard",
        "rank 1 raised ZeroDivisionError",
        "rank 1 raised AssertionError: wrong sum",
        "rank 1 raised AssertionError: no data here",
        "error in teardown on rank 1",
        "rank 1 did not make this measurement",
        "set ranks='together'",
        "rank 1 skipped: no card",
        "rank 1 skipped: late",
        "rank 1 skipped: by marker",
    )
    assert list(job.project.entries) == ["test_last"]


@pytest.mark.parametrize(
    "body, cause, size",
    [
        ("gpuperf(lambda: (1 / (time.calls - 9 if RANK == 0 else 1), talk()))", "rank 0 raised ZeroDivisionError", 4),
        ("RANK and pytest.skip('no card'); dist.barrier(); gpuperf(talk)", "rank 1 skipped: no card", 2),
        ("RANK and pytest.skip('gone'); dist.barrier(async_op=True); gpuperf(talk)", "rank 1 skipped: gone", 2),
        ("RANK and forever(); gpuperf.measure(talk, rank_timeout='0.5s')", "rank 1 did not reach this measurement", 2),
        (
            "gpuperf.measure(lambda: (RANK and time.calls == 9 and forever(), talk()), rank_timeout='2s')",
            "has hung in",
            2,
        ),
    ],
)
def test_ranks_that_are_blocked_in_a_collective_are_released(job, body, cause, size):
    job.tests(f"{QUICKLY}\n    def test_k(gpuperf, group): {body}\n    def test_later(gpuperf, group): gpuperf(talk)")
    outcome = job.agreed("--gpuperf-update", "--gpuperf-rank-timeout=1000s", code=1, size=size)
    for each in (outcome, *outcome.others):
        each.counts(passed=1, failed=1).says(cause)
    assert list(job.project.entries) == ["test_earlier"]


@pytest.mark.parametrize("victim, call", [(0, "talk"), (2, "talk"), (1, "work")], ids=["first", "last", "between collectives"])  # fmt: skip
def test_a_rank_that_dies(job, victim, call):
    body = f"gpuperf.measure(lambda: (RANK == {victim} and time.calls == 9 and os._exit(9), {call}()), ranks={'auto' if call == 'talk' else 'together'!r})"
    job.tests(f"{QUICKLY}\n    def test_k(gpuperf, group): {body}\n    def test_later(gpuperf, group): gpuperf(talk)")
    outcomes = job.run("--gpuperf-update", size=3)
    assert outcomes.pop(victim).code == 9
    for each in outcomes:
        assert each.counts(passed=1, failed=1).says(f"gpuperf: rank {victim} died").code == 1
    assert list(job.project.entries) == ["test_earlier"] if victim else not (job.project.path / "baselines").exists()


def test_a_rank_that_cannot_be_released_still_reports_what_it_has(job):
    job.tests("""
        from pytest_gpuperf.distributed import watchdog
        watchdog.BLOCKED_S = watchdog.RELEASED_S = 0.5
        def test_earlier(gpuperf): gpuperf(work)
        def test_k(gpuperf):
            assert RANK == 0, "no card"
            meet()
    """)
    outcome = job.agreed("--gpuperf-update", code=1, torchrun=True).counts(passed=1, failed=1)
    outcome.says("rank 1 raised AssertionError: no card")
    assert list(job.project.entries) == ["test_earlier"]


def test_healthy_ranks_are_not_taken_for_blocked(job):
    job.tests(QUICKLY + """
    import time as real
    @pytest.fixture
    def slow_teardown(group):
        yield
        real.sleep(1.2 * (RANK == 0))
        dist.barrier()
    def test_fails_everywhere(slow_teardown): assert False
    def test_uneven_then_busy(group):
        [dist.recv(torch.zeros(1), at) for at in (1, 2)] if RANK == 0 else dist.send(torch.zeros(1), 0)
        layer, x, until = torch.nn.Linear(1024, 1024), torch.ones(1024, 1024), real.monotonic() + 1.2
        while RANK == 0 and real.monotonic() < until: layer(x)
    attempts = []
    @pytest.mark.skipif(RANK > 0, reason="rank 0 only")
    @pytest.mark.flaky(reruns=1)
    def test_flaky(group):
        attempts.append(1)
        assert len(attempts) == 2
    def test_later(gpuperf, group): gpuperf(talk)
    def test_later_calls_reach_further(gpuperf, group):
        near = [dist.new_group([0, 1]), dist.new_group([2])][RANK // 2]
        gpuperf.measure(lambda: talk(group=near if time.calls < 3 else None), warmup_iters=9)
    """)  # fmt: skip
    job.agreed("-p", "rerunfailures", size=3, code=1).counts(failed=2, passed=4).says("more ranks than the first")


def test_different_orders_are_refused(job):
    job.tests("""
        @pytest.mark.parametrize("size", [4, 8][:: -1 if RANK else 1])
        def test_k(gpuperf, group, size): gpuperf(talk, size=size)
    """)
    job.agreed(code=4, torchrun=True).says("the ranks have their tests in different orders")


def test_ranks_that_are_not_pytest_runs(job):
    job.tests("""
        @pytest.mark.parametrize("limits", [dict(ranks="alone", warmup_iters=1, max_iters=3), {}])
        def test_k(gpuperf, group, limits): gpuperf.measure(talk, **limits)
    """)
    job.project.write("conftest.py", """
        import os
        if os.environ["RANK"] == "1":
            import test_k
            test_k.meet()
            [test_k.talk() for _ in range(4)]
            os._exit(0)
    """)  # fmt: skip
    first, _ = job.run("--gpuperf-rank-timeout=300ms")
    first.counts(passed=1, failed=1).says("rank 1 did not show up as a pytest run", "ranks='alone'")
    assert first.only["calls"] == {"warmup": 1, "timed": 3, "other": 0}
