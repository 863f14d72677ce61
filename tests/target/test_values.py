"""A test's own checks of values, where none is real."""

import pytest

TESTS = """
import numpy as np
@pytest.fixture
def x(): return torch.ones(8, device="cuda")
def close(a, b):
    if (a - b).abs().max().item() != 0.5: raise AssertionError("far apart")
@pytest.fixture
def verified(x):
    assert x.sum().item() == 8
    return x

def test_counted_after(gpuperf, x):
    out = gpuperf(torch.exp, x)
    assert out.sum().item() > 1
    assert torch.allclose(out, x.exp()) and not out.isnan().any()
    torch.testing.assert_close(out, x.exp())
    torch.testing.assert_close(out.cpu(), torch.ones(8).exp())
    np.testing.assert_allclose(out.cpu().numpy(), np.e)
    close(out, x)
    gpuperf.measure(torch.sin, x, name="later")
def test_counted_before(gpuperf, x):
    error = (x - 2).norm().item() / x.norm().item()
    assert error == pytest.approx(1)
    for value in x.tolist():
        assert value == 1
    if not torch.equal(x, x): pytest.fail("unequal")
    kept = x.nonzero()
    assert len(kept) == 8
    gpuperf(torch.exp, x)
def test_counted_with_a_fixture(gpuperf, verified): gpuperf(torch.exp, verified)
def test_counted_with_a_reference(gpuperf, x): gpuperf.measure(torch.exp, x, reference=torch.exp)
def test_counted_in_a_contest(gpuperf, x): gpuperf.compare({"a": torch.exp, "b": torch.exp}, x.requires_grad_(), reference="a", backward=True)
def test_counted_by_the_other_fixture(benchmark, x): assert benchmark(torch.exp, x).min() > 2
def test_counted_with_its_own_timer(gpuperf, x):
    import triton.testing
    assert triton.testing.do_bench(x.exp) < 1
    gpuperf(torch.exp, x)
def both(gpuperf, x):
    assert gpuperf(torch.exp, x).sum().item() > 0
    gpuperf.measure(torch.sin, x, name="later")
def test_counted_in_a_helper(gpuperf, x): both(gpuperf, x)
def test_counted_among_handlers(gpuperf, x):
    with pytest.raises(ValueError):
        raise ValueError(x.sum().item())
    with pytest.raises(AssertionError):
        torch.testing.assert_close(x, x + 1)
    if torch.allclose(x, x + 0): pass
    else: pytest.fail("far apart")
    assert x[x > 0].abs().max() < 2
    gpuperf(torch.exp, x)
def test_counted_solvers(gpuperf, x): gpuperf(lambda a: (torch.linalg.qr(a), torch.linalg.lstsq(a, a)), x.expand(64, 8, 8).contiguous())
class TestClass:
    def test_counted_method(self, gpuperf, x): assert gpuperf(torch.exp, x).tolist() == [np.e] * 8

def test_bug_in_a_shape(gpuperf, x):
    out = gpuperf(lambda: x * x.sum().item())
    assert out.sum().item() == 64
    assert out.shape == (9,)
def test_bug_in_a_copied_shape(gpuperf, x):
    out = gpuperf(torch.exp, x).cpu()
    assert out.dtype == torch.float16
def test_bug_in_compared_shapes(gpuperf, x): torch.testing.assert_close(gpuperf(torch.exp, x), x[:4])
def test_bug_in_copied_and_compared_shapes(gpuperf, x): torch.testing.assert_close(gpuperf(torch.exp, x).cpu(), torch.ones(4))
def test_bug_in_an_arrays_shape(gpuperf, x): assert gpuperf(torch.exp, x).cpu().numpy().shape == (9,)
def test_bug_in_a_dimension(gpuperf, x): gpuperf(lambda: (x.sum().item(), x.sum(dim=3)))
def test_bug_in_using_us(gpuperf, x):
    gpuperf(torch.exp, x)
    gpuperf(torch.ones, int(x.sum().item()))
def test_bug_collective(x):
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try: torch.distributed.all_reduce(x)
    finally: torch.distributed.destroy_process_group()
def test_bug_in_a_name(gpuperf, x):
    assert gpuperf(torch.exp, x).sum().item() > no_such_name
def test_bug_before(gpuperf, x):
    assert x.sum().item() == 8
    assert 1 + 1 == 3
    gpuperf(torch.exp, x)
def test_bug_in_the_function(gpuperf, x): gpuperf(lambda: (x.sum().item(),
    x @ x[:4]))
def test_bug_on_the_host(gpuperf, x):
    gpuperf(torch.exp, x)
    assert torch.ones(2).sum().item() == 3
def test_bug_of_size(gpuperf): gpuperf(torch.empty, 25 * 2**30, dtype=torch.uint8, device="cuda")
def test_bug_lacking(gpuperf, x): gpuperf(torch.mm, torch.sparse_csr_tensor(torch.tensor([0, 1]), torch.tensor([0]), torch.ones(1), (1, 8)).cuda(), x[:, None])

def test_skipped_check(x): assert torch.equal(x, x + 0)
def test_skipped_division(gpuperf, x): gpuperf(lambda: 1 / x.sum().item())
def test_skipped_iterator(gpuperf, x):
    def step():
        if (x <= 0).all(): raise StopIteration
    gpuperf(lambda: list(iter(step, 1)))
def test_skipped_loop(gpuperf, x):
    def call():
        while x[0].item() < 1: pass
    gpuperf(call)

def test_plain_large_model():
    with torch.device("cuda"): model = nn.Sequential(*(nn.Linear(2**14, 2**14) for _ in range(20)))
    model(torch.ones(2**14, device="cuda"))
    import resource
    assert torch.cuda.memory_allocated() > 20 * 2**30 > 10 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
def test_plain_profiler(x):
    with torch.profiler.profile(): x.exp()
    assert torch.cuda.device_count() == 1 and torch.cuda.get_device_capability() == (8, 9)
"""
NAMES = [line.split("def ")[1].split("(")[0] for line in TESTS.splitlines() if "def test_" in line]


@pytest.fixture(scope="module")
def run(suite):
    return suite.write("test_k.py", TESTS).run("--gpuperf-update", "-v", target="l4")


@pytest.mark.parametrize("name", NAMES)
def test_outcome(run, name):
    kind = name.split("_")[1]
    run.says(f"::{name} " + {"counted": "PASSED", "plain": "PASSED", "bug": "FAILED", "skipped": "SKIPPED"}[kind])
    if kind == "counted":
        assert any(name in key for key in run.results)


def test_what_is_said(run):
    assert {"test_counted_after::later", "test_counted_in_a_helper::later"} <= set(run.results)
    run.says(
        "assert torch.Size([8]) == (9,)",
        "CUDA out of memory",
        "a target cannot run cusparse",
        "a target cannot run nccl",
    )
    run.says(
        "it needs a card, since values are not real on a target: float division by zero", "seems to wait for a value"
    )


def test_a_recorded_benchmark_that_no_longer_runs_fails(run, suite):
    suite.write(
        "test_k.py", "def test_counted_with_a_reference(gpuperf): gpuperf(lambda: 1 / torch.ones(1).cuda().item())"
    )
    suite.run(target="l4").counts(failed=1).says("On a target, all of them are zero")
