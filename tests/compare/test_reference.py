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
    outcome.counts(failed=2).says("outputs of wrong differ", "outputs of also differ", "['y'][1]", "the arguments of")
    assert "of same" not in outcome.text and not list(project.path.glob("baselines/*"))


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
    project.tests("FACTOR = 3" + SQUARE).pytest().counts(failed=1).says("the gradients of ours.backward differ")


def test_backward_of_a_compiled_module(project):
    project.tests("""
        def test_k(gpuperf):
            layer, x = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.GELU()), torch.randn(2, 4)
            found = gpuperf.measure(torch.compile(layer, backend="aot_eager"), x, reference=layer, backward=True)
            assert found.compile_s > 0 and found.backward.calls.timed == 6 and len(found.backward.result) == 2
    """).run(*FEW).counts(passed=1).says("compiled in")


HELPERS = """
import types
from torch.utils.checkpoint import checkpoint
def kernel(forward, backward):
    def run(ctx, *inputs):
        ctx.save_for_backward(*inputs)
        return forward(*inputs)
    methods = {"forward": staticmethod(run), "backward": staticmethod(lambda ctx, g: backward(g, *ctx.saved_tensors))}
    return type("Kernel", (torch.autograd.Function,), methods).apply
class Scale(torch.nn.Module):
    def __init__(self, times):
        super().__init__()
        self.first, self.second, self.times = torch.nn.Parameter(torch.ones(4)), torch.nn.Parameter(torch.ones(4)), times
    def forward(self, x): return self.times(x, self.first).sin() * self.second
def write(cache, k): cache.k[1] = k
def grow(cache, k):
    cache.k = torch.cat([cache.k, k[None]])
    return cache.k
def check(gpuperf, ours, eager, *args, **options): gpuperf.compare({"ours": ours, "eager": eager}, *args, reference="eager", **options)
@pytest.fixture(autouse=True)
def fresh():
    global x, w, out, cache
    x, w = torch.randn(2, 4, requires_grad=True), torch.nn.Parameter(torch.randn(4))
    out, cache = torch.zeros(4), types.SimpleNamespace(k=torch.zeros(2, 4))
"""
WRONG = {
    "Scale(kernel(torch.mul, lambda g, x, w: (g * w, w))), Scale(torch.mul), x, backward=True": "first",
    "Scale(lambda x, w: x * w.detach()), Scale(torch.mul), x, backward=True": "first",
    "lambda x: x * w.detach(), lambda x: x * w, x, backward=True": "gradients",
    "lambda: x.detach() * w, lambda: x * w, backward=True": "gradients",
    "kernel(torch.sum, lambda g, x: torch.ones_like(x)), torch.sum, x, backward=True": "loss's own gradient",
    "kernel(lambda x: x * (1 + 3j), lambda g, x: g.real), lambda x: x * (1 + 3j), x, backward=True": "gradients",
    "lambda m: m.first.data, lambda m: m.first.data.mul_(2), Scale(None)": "outputs",
    "lambda cache, k: cache.k, lambda cache, k: write(cache, k) or cache.k, cache, w.data": "outputs",
    "lambda cache, k: write(cache, -k), write, cache, w.data": "arguments",
    "lambda k: out.add_(k) is None or None, lambda k: out.sub_(k) is None or None, w.data": "arguments",
    "lambda k: write(cache, k), lambda k: out.copy_(k) is None or None, w.data": "nothing can be compared",
    "lambda: types.SimpleNamespace(y=out), lambda: types.SimpleNamespace(y=out + 1)": "outputs",
}
RIGHT = [
    "Scale(lambda x, w: w * x), Scale(torch.mul), x, backward=True",
    "lambda x: x * w, (lambda own: lambda x: x * own * 2)(torch.nn.Parameter(w.data / 2)), x, backward=True",
    "kernel(torch.sum, lambda g, x: g.expand_as(x)), torch.sum, x, backward=True",
    "*(lambda made: (lambda x: made * x, lambda x: x * made))(w.sin()), x, backward=True",
    "*(lambda m: (lambda x: checkpoint(m, x, use_reentrant=True), m))(Scale(torch.mul)), x, backward=True",
    "*(lambda m: (lambda x: m(x), m))(torch.nn.utils.parametrizations.spectral_norm(torch.nn.Linear(4, 64))), x",
    "lambda cache, k: grow(cache, k), grow, cache, w.data",
    "lambda d: d.update(y=d['y'] + 1) or d['y'], lambda d: d['y'] + 1, {'y': out}",
    "lambda g: torch.rand(4, generator=g), lambda g: torch.rand(4, generator=g), torch.Generator()",
    "lambda g: g.random(4), lambda g: g.random(4), __import__('numpy').random.default_rng()",
    "lambda: out.to(torch.float8_e5m2), lambda: (out + 0).to(torch.float8_e5m2), rtol=0.1",
    "lambda: types.SimpleNamespace(y=out, kind=out.dtype), lambda: types.SimpleNamespace(y=out + 0, kind=out.dtype)",
]


def checked(project, cases):
    return project.tests(HELPERS + "".join(f"def test_{at}(gpuperf): check(gpuperf, {case})\n" for at, case in enumerate(cases)))  # fmt: skip


def test_wrong_kernels_of_every_kind_fail(project):
    failures = checked(project, WRONG).pytest("--tb=short").counts(failed=len(WRONG)).text.split("_ test_")[1:]
    for failure, words in zip(failures, WRONG.values(), strict=True):
        assert words in "".join(line for line in failure.splitlines() if line.startswith("E "))


def test_right_kernels_of_every_kind_pass_with_no_note(project):
    outcome = checked(project, RIGHT).run(*FEW).counts(passed=len(RIGHT))
    assert not any(result["notes"] for result in outcome.results.values())


def test_an_input_that_nothing_changed_is_not_written_to(project):
    project.tests("""
        import numpy
        def test_k(gpuperf, tmp_path):
            numpy.save(tmp_path / "x.npy", numpy.ones(4096))
            x = torch.from_numpy(numpy.load(tmp_path / "x.npy", mmap_mode="r"))
            gpuperf.measure(lambda x: x * 2, x, reference=lambda x: x + x)
    """).pytest(fresh=True).counts(passed=1)
