import pytest

pytestmark = pytest.mark.usefixtures("scripted")
FEW = ("--gpuperf-max-iters=6", "--gpuperf-warmup-iters=2")
SQUARE = """
class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return work(5) and x * x
    @staticmethod
    def backward(ctx, gradient):
        work(2)
        (x,) = ctx.saved_tensors
        x.detach().numpy()[:] *= FACTOR  # Like Liger's kernels, it overwrites what it saved, and its gradient.
        return gradient.mul_(x)
def test_k(gpuperf):
    x = torch.randn(8, requires_grad=True)
    before = x.detach().clone()
    found = gpuperf.compare({"ours": Square.apply, "eager": torch.square}, x, reference="eager", backward=True)
    assert found["ours.backward"] is found["ours"].backward and torch.equal(x, before) and x.grad is None
"""


@pytest.mark.parametrize("flags", [(), ("--gpuperf-update", *FEW)], ids=["off", "on"])
def test_wrong_outputs_fail_and_are_not_recorded(project, flags):
    outcome = project.tests("""
        def right(x):
            return {"y": (x * 2, x.sum()), "kind": "double"}
        def wrong(x):
            return {"y": (x * 2, x.sum() * 1.01), "kind": "double"}
        def test_wrong(gpuperf):
            gpuperf.compare({"wrong": wrong, "same": lambda x: right(x), "also": lambda x: wrong(x), "eager": right}, torch.ones(4), reference="eager")
        def test_in_place(gpuperf):
            gpuperf.measure(lambda x: x.add_(2) is None or None, torch.ones(4), reference=lambda x: x.add_(1) is None or None)
    """).pytest(*flags)
    outcome.counts(failed=2).says("wrong differs", "also differs", "result.y[1]: it is 4.04", "x: 4 of 4 elements")
    assert "same differs" not in outcome.text and not list(project.path.glob("baselines/*"))


def test_tolerances_and_random_numbers_are_shared_with_the_reference(project):
    project.tests("""
        def test_k(gpuperf):
            x = torch.ones(64)
            gpuperf.measure(lambda x: x * 1.01, x, reference=torch.clone, rtol=2e-2)
            gpuperf.measure(lambda x: torch.dropout(x, 0.5, True), x, name="random", reference=torch.nn.functional.dropout)
    """).run(*FEW).counts(passed=1)


def test_a_kernel_that_goes_wrong_while_it_is_timed_fails(project):
    project.one("gpuperf.measure(lambda x: x + (work() > 3), torch.ones(4), reference=torch.clone)")
    project.run(*FEW).counts(failed=1).says("after the timed calls, though not before")


def test_backward_times_no_forward_pass_and_survives_overwriting(project):
    outcome = project.tests("FACTOR = 2" + SQUARE).run(*FEW).counts(passed=1)
    assert [outcome.results[f"test_k::{name}"]["median_s"] for name in ("ours", "ours.backward")] == pytest.approx(
        [5e-3, 2e-3]
    )
    assert not any(result["notes"] for result in outcome.results.values())


def test_a_wrong_gradient_fails_with_the_plugin_off_too(project):
    project.tests("FACTOR = 3" + SQUARE).pytest().counts(failed=1).says("ours.backward differs", "1.5 times")


def test_backward_of_a_compiled_module(project):
    project.tests("""
        def test_k(gpuperf):
            layer, x = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU()), torch.randn(2, 4)
            found = gpuperf.measure(torch.compile(layer, backend="aot_eager"), x, reference=layer, backward=True)
            assert found.compile_s > 0 and found.backward.calls.timed == 6 and len(found.backward.result) == 2
    """).run(*FEW).counts(passed=1).says("compiled in")


def test_an_input_that_nothing_changed_is_not_written_to(project):
    project.tests("""
        import numpy
        def test_k(gpuperf, tmp_path):
            numpy.save(tmp_path / "x.npy", numpy.ones(4096))
            x = torch.from_numpy(numpy.load(tmp_path / "x.npy", mmap_mode="r"))
            gpuperf.measure(lambda x: x * 2, x, reference=lambda x: x + x)
    """).pytest(fresh=True).counts(passed=1)
