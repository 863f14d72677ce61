import json

import pytest

from pytest_gpuperf.distributed import bus

WAYS = """
    pytestmark = pytest.mark.usefixtures("group")

    @pytest.fixture(autouse=True)
    def same_calls(group, clocks):
        yield
        agree(time.calls)

    def uneven(): talk(1 + 2 * RANK)

    def test_plain(gpuperf):
        found = gpuperf.measure(uneven, nbytes=3e6)
        agree((found.median_s, found.calls, found.ranks))
        assert sum(vars(found.calls).values()) == time.calls

    def test_quick(gpuperf): gpuperf.measure(lambda: talk(0.002 * (1 + RANK)), max_ms=0.3, warmup_ms=0.02)
    def test_capped(gpuperf): assert gpuperf.measure(uneven, warmup_iters=2, max_iters=5).calls.other == 0
    def test_no_warmup(gpuperf): gpuperf.measure(uneven, warmup_iters=0, max_ms=10)
    def test_in_setup(gpuperf): assert not gpuperf.measure(lambda: work(1 + RANK), setup=lambda: talk(0), nbytes=8).bus_gbps
    def test_named_by_rank(gpuperf): gpuperf.measure(uneven, name=f"rank{RANK}")
    def test_together(gpuperf): gpuperf.measure(lambda: work(1 + RANK), ranks="together")
    def test_adopted(benchmark): benchmark(uneven)
    def test_pedantic(benchmark): benchmark.pedantic(uneven, rounds=4, iterations=2)
    def test_versus(gpuperf): gpuperf.measure(uneven, versus=lambda: talk(20 - RANK), min_speedup=2)

    def test_after_one_alone(gpuperf):
        if RANK == 0: gpuperf.measure(lambda: nap(), name="k1")
        gpuperf.measure(uneven, name="k2")

    def test_after_unnamed(gpuperf, benchmark):
        if RANK == 0: gpuperf.measure(lambda: nap(), ranks="alone")
        benchmark(uneven)

    def test_every_third_call(gpuperf):
        gpuperf(lambda: work(1 + RANK) % 3 or dist.all_reduce(torch.zeros(1)))

    def test_compare(gpuperf):
        def reduced(x, ms):
            work(ms)
            return torch.distributed.nn.all_reduce(x * 2)
        import torch.distributed.nn
        ways = {"a": lambda x: reduced(x, 1 + RANK), "b": lambda x: reduced(x, 2 * SIZE - RANK)}
        found = gpuperf.compare(ways, torch.ones(4, requires_grad=True), reference="b", backward=True, max_iters=20)
        assert found["a"].speedup == pytest.approx(2)

    def test_ring(gpuperf):
        def ring():
            sent = dist.isend(torch.zeros(4), (RANK + 1) % SIZE)
            dist.recv(torch.zeros(4), (RANK - 1) % SIZE)
            sent.wait()
            work(1 + RANK)
        gpuperf(ring)

    def test_sharded(gpuperf):
        from torch.distributed.device_mesh import init_device_mesh
        from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
        from torch.distributed._tensor import DTensor, Replicate, Shard
        from torch.distributed._composable.fsdp import fully_shard
        mesh, x = init_device_mesh("cpu", (SIZE,)), torch.ones(4, 8)
        spread = DTensor.from_local(x, mesh, [Shard(0)]).requires_grad_()
        gpuperf.measure(lambda x: x.redistribute(mesh, [Replicate()]), spread, backward=True, warmup_iters=2, max_iters=3)
        def mlp(): return torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.Linear(8, 8))
        models = {
            "ddp": torch.nn.parallel.DistributedDataParallel(mlp()),
            "fsdp": fully_shard(mlp(), mesh=mesh),
            "tp": parallelize_module(mlp(), mesh, {"0": ColwiseParallel(), "1": RowwiseParallel()}),
        }
        for name, model in models.items():
            gpuperf.measure(lambda: (model(x).sum().backward(), work(10 + 10 * RANK)), name=name)
            if name != "tp":
                model(x)  # FSDP now shows parameters whose memory it will free.
                gpuperf.measure(model, x, name=f"{name} split", backward=True, warmup_iters=2, max_iters=3)

    def test_gradients_are_reduced(gpuperf):
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
        found = gpuperf.measure(lambda x: model(x).sum(), torch.full((1,), 2.0 * RANK), backward=True, warmup_iters=2, max_iters=3)
        assert found.backward.result[0].item() == 1 and model.module.weight.grad is None

    def test_functional(gpuperf):
        from torch.distributed._functional_collectives import all_reduce
        made = []
        gpuperf.measure(lambda: made.append(all_reduce(torch.ones(2), "sum", dist.group.WORLD)) or made[-1], warmup_iters=2, max_iters=3)
        assert all(each.completed for each in made)
"""


def test_any_function_that_communicates_is_called_equally_often_on_each_rank(job):
    outcome = job.tests(WAYS).agreed("--gpuperf-update")
    alone = {name for name, row in outcome.results.items() if len(row["ranks"]) != 2}
    assert alone == {"test_after_one_alone::k1", "test_after_unnamed"}
    assert len(job.project.entries) == 31 and "test_named_by_rank::rank0" in job.project.entries
    plain = outcome.results["test_plain"]
    assert (plain["median_s"], plain["backend"], plain["bus_gbps"]) == (0.003, "gloo", 1)
    outcome.says("2 gloo ranks: 1.00 ms, 3.00 ms", "bus 1.00 GB/s")


def test_a_slow_rank_fails_the_test_on_all_four(job):
    job.tests("""
        EXTRA = float(os.environ.get("EXTRA", 0))
        def test_before(gpuperf, group):
            '''All leave the collective together, so their times are equal.'''
            gpuperf(lambda: (work(EXTRA * (RANK == 2)), talk(5 + EXTRA * (RANK != 2))))
        def test_after(gpuperf, group): gpuperf(talk, 5 + EXTRA * (RANK == 3))
        def test_same(gpuperf, group): gpuperf.measure(talk, 5, nbytes=5e6)
        def test_pairs(gpuperf, group):
            pair = [dist.new_group([0, 1]), dist.new_group([2, 3])][RANK // 2]
            gpuperf(talk, 5 + EXTRA * (RANK == 3), group=pair)
        def test_two_of_four(gpuperf, group):
            pair = dist.new_group([1, 3])
            if RANK % 2: gpuperf(talk, 5, group=pair)
            dist.barrier()
    """)
    job.project.commit()
    recorded = job.agreed("--gpuperf-update", size=4, torchrun=True).results
    assert recorded["test_same"]["bus_gbps"] == 1.5
    assert [each["rank"] for each in recorded["test_two_of_four"]["ranks"]] == [1, 3]
    outcome = job.agreed(size=4, torchrun=True, code=1, EXTRA="1")
    assert outcome.verdicts == {"test_before": "slower", "test_after": "slower", "test_same": "unchanged", "test_pairs": "slower", "test_two_of_four": "unchanged"}  # fmt: skip
    assert outcome.results["test_before"]["calls"]["other"] >= outcome.results["test_before"]["calls"]["timed"]
    for each in (outcome, *outcome.others):
        each.counts(failed=3, passed=2).says("4 gloo ranks: 5.00 ms, 5.00 ms, 5.00 ms, 6.00 ms")
    job.agreed("-k", "same").says("world size 4 -> 2")

    stored = json.loads(job.project.baseline.read_text())
    for entry in stored["entries"].values():  # As the first release wrote it.
        del entry["workload"]["world_size"], entry["workload"]["backend"]
    job.project.baseline.write_text(json.dumps(stored))
    assert job.agreed("-k", "same").only["verdict"] == "unchanged"


@pytest.mark.parametrize("torchrun", [False, True])
def test_one_rank_can_measure_alone(job, torchrun):
    job.tests("""
        MS = float(os.environ.get("MS", 1))
        @pytest.mark.skipif(RANK != 0, reason="rank 0 only")
        def test_by_marker(gpuperf, group): gpuperf(work)
        def test_then_barrier(gpuperf, group):
            if RANK == 0: gpuperf(work)
            dist.barrier()
        def test_by_skip(gpuperf, group):
            if RANK == 0: pytest.skip("rank 1 only")
            gpuperf(work, MS)
        def test_second_only(gpuperf, group):
            if RANK == 1: gpuperf(work, MS)
        def test_answered_outside(gpuperf, group):
            if RANK == 0: gpuperf.measure(talk, ranks="alone", warmup_iters=1, max_iters=4, confirm="off")
            else: [talk() for _ in range(5)]
    """)
    recorded = job.agreed("--gpuperf-update", torchrun=torchrun)
    assert {(row["median_s"], row["world_size"]) for row in recorded.results.values()} == {(0.001, None)}
    assert len(job.project.entries) == 5 and not recorded.run["unmeasured"]
    outcome = job.agreed(code=1, torchrun=torchrun, MS="2")
    assert [name for name, verdict in outcome.verdicts.items() if verdict != "unchanged"] == ["test_by_skip", "test_second_only"]  # fmt: skip


def test_ranks_that_each_measure_alone_are_all_gated(job):
    job.tests("""
        MS = float(os.environ.get("MS", 1))
        def test_same(gpuperf, group): gpuperf(work, 1 + RANK * MS)
        @pytest.mark.parametrize("card", [f"card{RANK}"])
        def test_each(gpuperf, group, card): gpuperf(work, 1 + RANK * MS)
        def test_shards(gpuperf, group): gpuperf(lambda x: work(2 - RANK * (2 - MS)), torch.ones(1 + RANK))
        def test_wrong(gpuperf, group):
            gpuperf(lambda: torch.ones(1) / (work(1 + RANK) < 2 or RANK or MS == 1))
    """)
    job.agreed("--gpuperf-update").says("2 ranks: 1.00 ms, 2.00 ms")
    recorded = {name: entry["anchor"]["median_s"] * 1000 for name, entry in job.project.entries.items()}
    assert recorded == {"test_same": 2, "test_each[card0]": 1, "test_each[card1]": 2, "test_shards": 2, "test_wrong": 2}
    strictly = ("--gpuperf-strict", "--gpuperf-fail-on=slower,faster,non-finite,gone")
    assert set(job.agreed(*strictly).says("rank 1 has another workload").verdicts.values()) == {"unchanged"}
    outcome = job.agreed(*strictly, code=1, MS="3")
    assert [name for name, verdict in outcome.verdicts.items() if verdict == "slower"] == ["test_same", "test_each[card1]"]  # fmt: skip
    for each in (outcome, *outcome.others):
        each.counts(failed=3, passed=1).says("test_each[card1]", "non-finite")


def test_nothing_of_ours_is_in_a_sample(job):
    job.tests("""
        import time as real
        from pytest_gpuperf import clock
        def test_waiting_for_a_late_rank(benchmark, group, monkeypatch):
            monkeypatch.setattr(clock, "now", real.perf_counter)
            real.sleep(1.0 * RANK)
            benchmark.pedantic(talk, rounds=1)
        def test_watching_a_group_of_one(gpuperf, group):
            own, tapped = [dist.new_group([at]) for at in range(SIZE)][RANK], []
            def function():
                tapped.append(torch._C._dispatch_has_kernel_for_dispatch_key("c10d::allreduce_", "BackendSelect"))
                talk(group=own)
            gpuperf.measure(function, warmup_iters=1, max_iters=3)
            assert tapped == [True, False, False, False]
    """)
    found = job.agreed().results
    assert found["test_waiting_for_a_late_rank"]["median_s"] < 0.5
    assert found["test_watching_a_group_of_one"]["world_size"] == 1


def test_on_the_simulated_device(job):
    job.tests("""
        def collective(us=100, host_us=5):
            dist.all_reduce(torch.zeros(1, device="cpu"))
            sim.machine().kernel(us, host_us=host_us)
        @pytest.fixture(autouse=True)
        def counted(group, gpuperf_device):
            assert gpuperf_device.index == torch.cuda.current_device() == RANK
            yield
            agree(dist.group.WORLD._get_sequence_number_for_group())
        @pytest.mark.parametrize("method", ["events", "graph", "profiler", "wall"])
        def test_method(gpuperf, method): gpuperf.measure(collective, 100 + 50 * RANK, method=method)
        def test_one_rank_outlasts_its_hold(gpuperf):
            calls = iter(range(10**6))
            gpuperf.measure(lambda: collective(host_us=5 + 900 * (RANK and next(calls) % 4 == 3)), warmup_iters=3)
    """)
    found = job.agreed("-p", "tests.sim.plugin", SIM_CARDS="2").results
    for method in ("events", "graph", "profiler", "wall"):
        row = found[f"test_method[{method}]"]
        assert row["median_s"] == pytest.approx(150e-6, abs=15e-6)
    assert found["test_one_rank_outlasts_its_hold"]["median_s"] == pytest.approx(100e-6, abs=5e-6)
    assert not [note for row in found.values() for note in row["notes"]]


def test_ranks_on_one_card_are_told_so(job, tmp_path):
    job.tests("""
        @pytest.mark.parametrize("ranks", ["auto", "alone"])
        def test_k(gpuperf, group, ranks): gpuperf.measure(sim.machine().kernel, 100, ranks=ranks)
    """)
    found = job.agreed("-p", "tests.sim.plugin", SIM_MACHINE=str(tmp_path)).says("ranks share a card").results
    assert [[note["code"] for note in row["notes"]] for row in found.values()] == [["shared-device"]] * 2


@pytest.mark.parametrize(
    "kind, expected", [("all_reduce", 1.75), ("all_gather", 0.875), ("reduce_scatter", 0.875), ("broadcast", 1)]
)
def test_bus_factors_on_eight_ranks(kind, expected):
    assert bus.factor(kind, 8) == expected
