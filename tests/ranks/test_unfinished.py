"""Communication that a function begins and does not wait for."""

LEFT = """
    import gc, time as real
    from torch.distributed import _functional_collectives as functional
    from pytest_gpuperf import clock
    from pytest_gpuperf.timing import unfinished

    pytestmark = pytest.mark.usefixtures("group")
    FEW, OTHER, kept = {"warmup_iters": 1, "max_iters": 2}, 1 - RANK, []
    def world(): return dist.group.WORLD

    STARTS = {
        "all_reduce": lambda x, y: dist.all_reduce(y, async_op=True),
        "all_gather": lambda x, y: dist.all_gather(list(y.split(2)), x, async_op=True),
        "broadcast": lambda x, y: dist.broadcast(y, 1, async_op=True),
        "reduce_scatter": lambda x, y: dist.reduce_scatter_tensor(y[:2], x.repeat(2), async_op=True),
        "all_to_all": lambda x, y: dist.all_to_all_single(y[:2], x, async_op=True),
        "isend": lambda x, y: dist.isend(x, 0) if RANK else dist.irecv(y[:2], 1),
        "batch": lambda x, y: dist.batch_isend_irecv([dist.P2POp(dist.isend, x, OTHER), dist.P2POp(dist.irecv, y[:2], OTHER)]),
        "method": lambda x, y: world().allreduce([y]),
        "future": lambda x, y: dist.all_reduce(y, async_op=True).get_future().then(lambda done: done.value()),
        "functional": lambda x, y: (y.fill_(1), functional.all_reduce(x, "sum", world()))[1],
    }
    FATES = {"dropped": lambda made: None, "returned": lambda made: made, "listed": lambda made: {"a": [made]}, "stashed": kept.append}

    @pytest.fixture
    def late(monkeypatch, clocks):
        '''Makes a function that rank 1 begins late. Whenever the clock is read after a call, its ones must have arrived.'''
        now, outputs, arrived = clock.now, [], []
        def read():
            if outputs: arrived.append(bool(outputs.pop().any()) and not torch._C._distributed_c10d._get_work_registry_size())
            return now()
        def call(start, fate):
            work(1)
            real.sleep(0.004 * RANK)
            y = torch.full((4,), float(RANK))
            made = start(y[:2].clone(), y)
            outputs[:] = [y]
            return fate(made)
        monkeypatch.setattr(clock, "now", read)
        yield lambda start, fate=FATES["dropped"]: lambda: call(start, fate)
        monkeypatch.undo()
        assert len(arrived) >= 3 and all(arrived)

    @pytest.mark.parametrize("start", STARTS)
    def test_each_kind(gpuperf, late, start):
        for name, fate in FATES.items():
            gpuperf.measure(late(STARTS[start], fate), name=name, **FEW)

    def test_adopted(benchmark, late): benchmark.pedantic(late(STARTS["all_reduce"]), rounds=3, iterations=2)
    def test_new_arguments(benchmark, late):
        benchmark.pedantic(lambda function: function(), setup=lambda: ((late(STARTS["isend"]),), {}), rounds=3)
    def test_no_warmup(gpuperf, late): gpuperf.measure(late(STARTS["batch"]), warmup_iters=0, max_iters=3)
    def test_alone(gpuperf, late): gpuperf.measure(late(STARTS["all_reduce"]), ranks="alone", confirm="off", **FEW)

    def test_method_taken_beforehand(gpuperf, late):
        send, recv = world().send, world().recv
        start = lambda x, y: send([x], 0, 0) if RANK else recv([y[:2]], 1, 0)
        assert gpuperf.measure(late(start, FATES["returned"]), **FEW).result.wait()

    def test_operator(gpuperf, late):
        start = lambda x, y: (y.fill_(1), torch.ops._c10d_functional.all_reduce(x, "sum", world().group_name))
        gpuperf.measure(late(start, FATES["returned"]), **FEW)

    def test_waits_in_its_next_call(gpuperf, late):
        handles = []
        def start(x, y):
            while handles: handles.pop().wait()
            handles.extend([*STARTS["batch"](x, y), dist.all_reduce(x.clone(), async_op=True)])
        gpuperf.measure(late(start), **FEW)
        assert all(isinstance(each, dist.Work) and each.wait() and each.is_completed() for each in handles)

    def test_is_answered_by_the_next_call(gpuperf, monkeypatch):
        monkeypatch.setattr(unfinished, "PATIENCE_S", 0.05)
        x, handles = torch.zeros(1), []
        def receive(): handles.append(dist.irecv(x, 1))
        def step(): (dist.send(torch.ones(1), 0) if RANK else (handles.pop().wait(), receive())), work(1)
        RANK or receive()
        gpuperf.measure(step, ranks="together", **FEW)
        dist.send(torch.full((1,), 7.0), 0) if RANK else handles.pop().wait()
        assert RANK or x.item() == 7

    def test_torch_has_its_wait_back_once_no_handle_needs_ours():
        kept.clear()
        gc.collect()
        dist.barrier(async_op=True).wait()
        assert type(vars(dist.Work)["wait"]) is type(vars(dist.Work)["result"])

    def test_nothing_stands_before_a_function_that_waits(gpuperf):
        model, theirs, seen = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1)), vars(dist.ProcessGroup)["allreduce"], []
        def waits():
            seen.append(vars(dist.ProcessGroup)["allreduce"] is theirs)
            dist.all_reduce(torch.ones(1), async_op=True).wait()
            functional.all_reduce(torch.ones(1), "sum", world()).view(1, 1).sum()
            model(torch.ones(1)).backward()
            talk()
        leaves = lambda: (dist.all_reduce(torch.ones(1), async_op=True), work(1)) and None
        gpuperf.compare({"waits": waits, "leaves": leaves}, **FEW)
        assert not seen[0] and seen[-2:] == [True, True]

"""


def test_a_call_ends_when_its_communication_does(job):
    job.tests(LEFT).agreed("--gpuperf-rank-timeout=20s").counts(passed=20)
