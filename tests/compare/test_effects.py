"""Kernels of every kind against a reference: the wrong ones fail with the right words, and the right ones pass."""

import pytest

pytestmark = pytest.mark.usefixtures("scripted")
FEW = ("--gpuperf-max-iters=3", "--gpuperf-warmup-iters=1")
HELPERS = """
import collections, copy, dataclasses, functools, types
import numpy
import torch.nn.functional as F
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
def spoiled(where, value=0):
    def spoil(x):
        y = x * 2
        y[where] = value
        return y
    return spoil
def remembering(function):
    seen = {}
    return lambda *given: seen.setdefault(id(given[0]), function(*given))
def padded(filler):
    def function(x):
        y = torch.full((len(x) + 3, 40), filler)
        y[:-3] = x * 2
        return y
    return function
class Qkv(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.q, self.k = (torch.nn.Linear(4, 4, bias=False) for _ in range(2))
    def forward(self, x): return torch.cat([self.q(x), self.k(x)], -1)
def fused(times):
    apart = Qkv()
    weight = torch.nn.Parameter(torch.cat([apart.q.weight, apart.k.weight]).detach().T.contiguous())
    return (lambda x: times(x, weight)), apart
def norms(momentum):
    theirs = torch.nn.BatchNorm1d(40)
    ours = copy.deepcopy(theirs)
    ours.momentum = momentum
    return ours, theirs
def halves():
    theirs = torch.nn.Sequential(torch.nn.Linear(40, 80), torch.nn.GELU(), torch.nn.Linear(80, 9))
    ours = copy.deepcopy(theirs).bfloat16()
    return (lambda x: ours(x.bfloat16())), theirs
good, bad = torch.square, kernel(torch.square, lambda g, x: g * x * 7)
def filling(square): return lambda x: (square(x).sum().backward(), x.grad)[1]
def training(*squares, steps=True):
    model = torch.nn.Linear(40, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    def step(square, x):
        loss = square(model(x)).mean()
        loss.backward()
        return (steps and optimizer.step(), loss.detach())[1]
    return [(lambda square: lambda x, *_: step(square, x))(each) for each in squares] + [big, model, optimizer]
def private():
    module = torch.nn.Module()
    module._k, module._table = torch.zeros(4), None
    return module
def lazily(m, k):
    m._table = torch.arange(4) if m._table is None else m._table
    return k + m._table
def overrunning(q, k): return q.as_strided((70, 24), q.stride()).neg_()[:, :20]
Two = dataclasses.make_dataclass("Two", ["y", "n"])
@pytest.fixture(autouse=True)
def fresh():
    global x, w, out, cache, big, ids, scratch
    torch.manual_seed(0)
    x, w = torch.randn(2, 4, requires_grad=True), torch.nn.Parameter(torch.randn(4))
    out, cache = torch.zeros(4), types.SimpleNamespace(k=torch.zeros(2, 4))
    big, ids, scratch = torch.randn(70, 40), torch.randint(70, (30,)), torch.zeros(70, 40)
"""
DOUBLE = "lambda x: x + x, big"
WRONG = {
    # What it returns.
    f"torch.zeros_like, {DOUBLE} * 1e-9": "they are zero",
    f"torch.zeros_like, {DOUBLE} * 1e-3, atol=0.1": "would pass zeros, so was not used",
    "torch.zeros_like, lambda x: x.softmax(-1), torch.rand(2, 100_000).half()": "they are zero",
    f"spoiled(slice(64, None)), {DOUBLE}": "240 of 2,800 elements of float32[70,40] are off",
    f"spoiled(slice(64, None), 9), {DOUBLE}": "all are in the last 6 rows",
    f"spoiled((..., slice(1, None, 8))), {DOUBLE}": "all are in one column in 8, from 1",
    f"spoiled((3, 5), torch.nan), {DOUBLE}": "the worst, at [3, 5], is nan",
    f"lambda x: (x.half() * 2).float(), {DOUBLE}": "as if computed in a lower precision",
    f"lambda x: (x * 2)[None], {DOUBLE}": "it is float32[1,70,40] where the reference has float32[70,40]",
    f"lambda x: None, {DOUBLE}": "it is None",
    f"lambda x: (x * 2).to(torch.float8_e4m3fn), {DOUBLE}": "it is float8_e4m3fn[70,40]",
    "lambda x: Two(x, 1), lambda x: Two(x, 2), big": "result.n: it is 1 where the reference has 2",
    "lambda x: {'y': x}, lambda x: {'y': x, 'z': x}, big": "result.z: it is missing",
    "lambda x: collections.deque([x * 3]), lambda x: collections.deque([x * 2]), big": "1.5 times",
    "lambda: types.SimpleNamespace(y=out), lambda: types.SimpleNamespace(y=out + 1)": "result.y: 4 of 4",
    "lambda x: x * 3, lambda x: x * 2, numpy.ones(4)": "1.5 times",
    "lambda i: (i + 1).byte().view(torch.bits8), lambda i: i.byte().view(torch.bits8), ids": "30 of 30",
    # What it writes.
    "lambda m: m.first.data, lambda m: m.first.data.mul_(2), Scale(None)": "m.first: 4 of 4",
    "lambda cache, k: cache.k, lambda cache, k: write(cache, k) or cache.k, cache, w.data": "they were not written",
    "lambda cache, k: write(cache, -k), write, cache, w.data": "cache.k: 4 of 8",
    "lambda k: out.add_(k) is None or None, lambda k: out.sub_(k) is None or None, w.data": "out: 4 of 4",
    "lambda x, s: x * 2, lambda x, s: (s.add_(1), x * 2)[1], big, scratch": "they were not written",
    "lambda x, s: (s.add_(1), x * 2)[1], lambda x, s: x * 2, big, scratch": "can be left out with ignore=",
    "lambda x: None, lambda x: x.add_(1e-6) is None or None, big": "they were not written",
    "*norms(0.0), big": "running_mean",
    "lambda m, k: k, lambda m, k: (m._k.copy_(k), k)[1], private(), w.data": "m._k (private): 4 of 4",
    "lambda d: d['y'] + 1, lambda d: d.update(_z=d['y'] + 2) or d['y'] + 1, {'y': w.data}": "d._z: it is missing",
    "overrunning, lambda q, k: -q, *big.split(20, 1)": "k: 280 of 1,400",
    "lambda x: overrunning(x, None), lambda x: -x[:, :20], big": "can be left out with ignore=",
    "lambda xs: xs[0] * 1, lambda xs: xs[0] * (xs[1].add_(1) is xs[1]), list(torch.randn(1001, 2))": "xs[1]: 2 of 2",
    # Its gradients.
    "filling(bad), filling(good), x": "3.5 times",
    "*training(bad, good)": "weight",
    "*training(bad, good, steps=False)": "weight.grad",
    "*[lambda x, f=f: (x * 2, collections.UserDict(y=f(x))) for f in (bad, good)], x, backward=True": "gradient of x",
    "*[lambda x, f=f: (x * 2, types.SimpleNamespace(y=f(x))) for f in (bad, good)], x, backward=True": "gradient of x",
    "Scale(kernel(torch.mul, lambda g, x, w: (g * w, w))), Scale(torch.mul), x, backward=True": "of self.first",
    "Scale(lambda x, w: x * w.detach()), Scale(torch.mul), x, backward=True": "of self.first",
    "lambda x: x * w.detach(), lambda x: x * w, x, backward=True": "the gradient of w",
    "lambda: x.detach() * w, lambda: x * w, backward=True": "the gradient of x",
    "kernel(torch.sum, lambda g, x: torch.ones_like(x)), torch.sum, x, backward=True": "loss's own gradient",
    "kernel(lambda x: x * (1 + 3j), lambda g, x: g.real), lambda x: x * (1 + 3j), x, backward=True": "gradient of x",
    "*fused(kernel(torch.mm, lambda g, x, w: (g @ w.T, x.T @ g / 2))), x, backward=True": "of self.q.weight",
    # What it remembers.
    f"remembering(lambda x: x * 2), {DOUBLE}": "on fresh values",
    "remembering(torch.neg), torch.neg, torch.ones(8)": "on fresh values",
    "remembering(torch.neg), torch.neg, ids": "on fresh values",
    # A check that shows nothing.
    "lambda k: write(cache, k), lambda k: out.copy_(k) is None or None, w.data": "nothing can be compared",
    "torch.neg, torch.abs, out": "zeros would pass",
    "torch.sqrt, torch.log, -big.abs()": "zeros would pass",
    # The test's own rules.
    "lambda x: padded(7.0)(x + 1), padded(0.0), big, ignore=lambda result: result[-3:]": "the first 70 rows",
    f"torch.neg, {DOUBLE}, check=torch.equal": "check= refuses it",
    f"torch.neg, {DOUBLE}, check=torch.testing.assert_close": "Tensor-likes are not close",
}
RIGHT = [
    # Rounding.
    "lambda x: x.flip(0).sum(0), lambda x: x.sum(0), torch.randn(50_000, 3)",
    "lambda x: x.bfloat16() @ x.bfloat16().T, lambda x: x @ x.T, big",
    "*halves(), big, backward=True",
    "lambda x: (x * 2).log(), lambda x: (x + x).log(), big",
    f"lambda x: (x * 2).to(torch.float8_e5m2), {DOUBLE}, rtol=0.2",
    # Types and containers.
    "lambda x: x.to(torch.float8_e5m2), lambda x: (x + 0).to(torch.float8_e5m2), big",
    "lambda i: i.byte().view(torch.bits8), lambda i: (i + 0).byte().view(torch.bits8), ids",
    "lambda i: i.view(torch.uint8) + 1, lambda i: 1 + i.view(torch.uint8), ids.byte().view(torch.int4)",
    "lambda x: x.relu().to_sparse(), torch.relu, big",
    "lambda x: Two(x * 2, x.dtype), lambda x: {'y': x + x, 'n': x.dtype}, big",
    # State.
    "*norms(0.1), big",
    "*(lambda m: (lambda x: m(x), m))(torch.nn.utils.parametrizations.spectral_norm(torch.nn.Linear(4, 64))), x",
    "lambda cache, k: grow(cache, k), grow, cache, w.data",
    "lambda d: d.update(y=d['y'] + 1) or d['y'], lambda d: d['y'] + 1, {'y': out}",
    f"lambda x: x.mul_(2), {DOUBLE}",
    "lambda m, k: m._k.add_(k) * 1, lambda m, k: m._k.copy_(k + m._k) * 1, private(), w.data",
    "*[lambda m, k: (setattr(m, '_k', k * 2), k + 1)[1]] * 2, private(), w.data",
    "lambda m, k: k + torch.arange(4), lazily, private(), w.data",
    "lambda q, k: q.neg_(), lambda q, k: -q, *big.split(20, 1)",
    "lambda x: x[:, :20].neg_(), lambda x: -x[:, :20], big",
    # Gradients.
    "filling(lambda x: x * x), filling(good), x",
    "lambda x: x.detach() * 2, filling(good), x, setup=lambda: setattr(x, 'grad', None)",
    "*training(lambda x: x * x, good)",
    "*training(lambda x: x * x, good, steps=False)",
    "lambda x: Two(x.sin(), x * x), lambda x: {'n': x * x, 'y': x.sin()}, x, backward=True",
    "Scale(lambda x, w: w * x), Scale(torch.mul), x, backward=True",
    "*fused(torch.mm), x, backward=True",
    "kernel(torch.sum, lambda g, x: g.expand_as(x)), torch.sum, x, backward=True",
    "*(lambda made: (lambda x: made * x, lambda x: x * made))(w.sin()), x, backward=True",
    "*(lambda m: (lambda x: checkpoint(m, x, use_reentrant=True), m))(Scale(torch.mul)), x, backward=True",
    "functools.partial(F.embedding, sparse=True), F.embedding, ids, big.requires_grad_(), backward=True",
    # Random numbers.
    "lambda g: torch.rand(4, generator=g), lambda g: torch.rand(4, generator=g), torch.Generator()",
    "lambda g: g.random(4), lambda g: g.random(4), numpy.random.default_rng()",
    # Inputs whose structure a kernel relies on.
    "lambda t, i: t[i], lambda t, i: t.index_select(0, i), big, ids",
    "lambda x, m: x.masked_fill(m == 0, 0), torch.mul, big, (big > 0).float()",
    "lambda a, b: b.cholesky_solve(torch.linalg.cholesky(a)), torch.linalg.solve, big.T @ big, big.T.clone()",
    "lambda p: 1 - p[:, 0], lambda p: p[:, 1:].sum(1), big[:, :3].softmax(1)",
    "lambda x: x.triu() * 2, lambda x: x * 2, big.triu()",
    "lambda x: x[-1], torch.max, big[0].sort().values",
    # The test's own rules.
    "lambda x, s: (s.add_(1), x * 2)[1], lambda x, s: x * 2, big, scratch, ignore=scratch",
    "lambda x, s: s.copy_(x), lambda x, s: (s[:60].copy_(x[:60]), s)[1], big, scratch, ignore=scratch[60:]",
    "padded(torch.nan), padded(0.0), big, ignore=lambda result: result[-3:]",
    "lambda x: x.flip(0), torch.clone, big, check=lambda a, b: a.sort(0).values.equal(b.sort(0).values)",
]


def checked(project, cases):
    tests = (f"def test_{at}(gpuperf): check(gpuperf, {case})\n" for at, case in enumerate(cases))
    return project.tests(HELPERS + "".join(tests))


def test_wrong_kernels_fail(project):
    outcome = checked(project, WRONG).run("--tb=short", *FEW)
    failures = {int(each.partition(" ")[0]): each for each in outcome.text.split("_ test_")[1:]}
    for at, (case, words) in enumerate(WRONG.items()):
        said = "".join(line for line in failures.get(at, "").splitlines() if line.startswith("E "))
        assert "AssertionError: gpuperf: " in said and words in said, case


def test_right_kernels_pass_with_no_note(project):
    outcome = checked(project, RIGHT).run("--tb=short", *FEW).counts(passed=len(RIGHT))
    assert not any(result["notes"] for result in outcome.results.values()), outcome.text


def test_a_gradient_that_has_no_counterpart_is_named(project):
    case = "lambda x: x * w, (lambda own: lambda x: x * own * 2)(torch.nn.Parameter(w.data / 2)), x, backward=True"
    checked(project, [case]).run(*FEW).counts(passed=1).says("the gradient of own was not checked")


def test_the_tests_own_values_are_back_afterwards(project):
    project.tests("""
        def test_k(gpuperf):
            table, ids = torch.randn(9, 4), torch.tensor([5, 2, 8])
            before, seen = (table.clone(), ids.clone()), set()
            def ours(table, ids):
                seen.add((table.data_ptr(), float(table[5, 0])))
                return table[ids]
            found = gpuperf.measure(ours, table, ids, reference=lambda table, ids: table.index_select(0, ids))
            assert len(seen) == 2 and len(dict(seen)) == 1
            assert table.equal(before[0]) and ids.equal(before[1]) and found.result.equal(table[ids])
    """).run(*FEW).counts(passed=1)


@pytest.mark.parametrize("ours", ["torch.zeros_like(x)", "x * 2.1", "seen.setdefault(0, x * 2)"])
def test_a_wrong_result_meets_no_speedup(project, ours):
    call = f"lambda x: work() and {ours}, torch.randn(8), versus=lambda x: work(9) and x + x, min_speedup=2"
    project.one(f"seen = {{}}; gpuperf.measure({call})").run().counts(failed=1).says("its speedup does not count")


def test_versus_may_use_the_seed_in_its_own_way(project):
    ours, theirs = "work() and x * (torch.rand(999) > 0.5) * 2", "work(2) and torch.dropout(x.flip(0), 0.5, True)"
    project.one(f"gpuperf.measure(lambda x: {ours}, torch.randn(999), versus=lambda x: {theirs})")
    assert project.run().counts(passed=1).notes == {"not-checked"}


def test_a_mapping_of_any_kind_is_returned_as_it_was(project):
    project.tests("""
        import collections, types
        class Wrapper(collections.abc.Mapping):
            def __init__(self, held): self._held = held
            def __getitem__(self, key): return self._held[key]
            def __setitem__(self, key, value): self._held[key] = value
            def __iter__(self): return iter(self._held)
            def __len__(self): return len(self._held)
        @pytest.mark.parametrize("kind", [Wrapper, types.MappingProxyType, collections.UserDict])
        def test_k(gpuperf, kind):
            x = torch.randn(8, 4)
            assert gpuperf(lambda: kind({"y": x * 2}))["y"].equal(x * 2)
    """).run(*FEW).counts(passed=3)


def test_the_checks_add_nothing_to_a_gradient(project):
    project.tests("""
        def test_k(gpuperf):
            x = torch.ones(4, requires_grad=True)
            gpuperf.measure(lambda x: (x * 3).sum().backward(), x, reference=lambda x: (x + x + x).sum().backward())
            assert x.grad.tolist() == [3] * 4
    """).pytest().counts(passed=1)


def test_a_comparison_leaves_the_gradient_that_its_functions_filled(project):
    project.tests("""
        def test_k(gpuperf):
            x = torch.ones(4, requires_grad=True)
            gpuperf.compare({"a": lambda x: (x * 3).sum().backward(), "b": lambda x: x.sum().backward()}, x)
            assert x.grad.tolist() == [4] * 4
    """).pytest().counts(passed=1)
